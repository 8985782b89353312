import asyncio
import contextlib
import queue
import re
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from hypothesis import given, settings
from hypothesis import strategies as st

from omnivoice_rt import InvalidRequest
from omnivoice_rt.runtime.options import OPTIONS
from omnivoice_rt.server.proto import omnivoice_pb2 as pb
from omnivoice_rt.server.proto.conversions import options_in, options_message
from omnivoice_rt.server.rpc import wire

ROOT = Path(__file__).parents[2]
PROTO = ROOT / pb.DESCRIPTOR.name
TYPES = {str: Field.TYPE_STRING, float: Field.TYPE_DOUBLE, int: Field.TYPE_INT64, bool: Field.TYPE_BOOL}


def test_the_proto_has_every_option_with_its_type_and_default():
    fields, source = pb.Options.DESCRIPTOR.fields_by_name, PROTO.read_text("utf-8")
    assert set(fields) == set(OPTIONS)
    for name, spec in OPTIONS.items():
        assert fields[name].type == TYPES.get(spec.kind, Field.TYPE_MESSAGE)
        assert fields[name].has_presence or spec.kind is dict
        stated = re.search(rf"(?:Default: (\S+)\.)?\n.* {name} = \d+;", source)[1]
        assert stated == (None if spec.default is None else str(spec.default).lower())


def test_zero_and_false_are_not_taken_for_unset():
    values = {"seed": 0, "guidance_scale": 0.0, "denoise": False, "pronunciations": {"a": "b"}}
    assert options_in(options_message(values | {"speed": None})) == values


def test_the_stubs_are_current(tmp_path):
    protoc = pytest.importorskip("grpc_tools.protoc")
    assert protoc.main(["protoc", f"-I{ROOT}", f"-o{tmp_path / 'set'}", str(PROTO)]) == 0
    (fresh,) = FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    messages = list(fresh.message_type)
    for message in messages:  # Stubs leave out the names that JSON would use.
        messages += message.nested_type
        for field in message.field:
            field.ClearField("json_name")
    assert fresh == FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb), "run generate_stubs.py"
    assert "Protobuf Python Version: 6.31" in Path(pb.__file__).read_text("utf-8")


def test_reflection_describes_every_service(server, channel):
    database = ProtoReflectionDescriptorDatabase(channel(server))
    services = set(database.get_services())
    assert services > {
        "omnivoice.v1.TextToSpeech",
        "nvidia.riva.tts.RivaSpeechSynthesis",
        "grpc.health.v1.Health",
    }
    for name in services:
        for dependency in database.FindFileContainingSymbol(name).dependency:
            assert database.FindFileByName(dependency).name == dependency


@pytest.mark.parametrize(
    ("messages", "field"),
    [
        ([b"\xff\xff"], "request"),
        ([], "request"),
        ([pb.SynthesizeRequest(text="Hi.", config={"encoding": 99}).SerializeToString()], "encoding"),
        ([b"\x0a\x02Hi\x12\x05\x1a\x03\xa0\x06\x01"], "options"),  # Field 100 of a later release.
        ([b"\x12\x04\x1a\x02\x42\x00" * 20_000], "request"),  # Too many fields, most of them inner ones.
        ([b"\xff" * 100_000], "request"),
    ],
)
def test_what_our_own_client_would_never_send_is_refused(server, channel, messages, field):
    with pytest.raises(grpc.RpcError) as caught:
        channel(server).stream_unary("/omnivoice.v1.TextToSpeech/Synthesize")(iter(messages))
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert caught.value.details().startswith(f"{field}: ")


@settings(derandomize=True, deadline=None)
@given(st.binary(max_size=40), st.integers(0, 2**63 - 1), st.floats(0, 9), st.integers(0, 70_000))
def test_large_messages_are_read_and_written_as_protobuf_does(junk, seed, speed, size):
    options = {"seed": seed, "speed": speed, "pronunciations": {"a": "b"}}
    request = pb.SynthesizeRequest(text="a" * wire.SMALL_BYTES, config={"options": options})
    data = request.SerializeToString()
    assert asyncio.run(wire.parse(data, pb.SynthesizeRequest)) == request
    with contextlib.suppress(InvalidRequest):
        parsed = asyncio.run(wire.parse(data + junk, pb.SynthesizeRequest))
        assert parsed == pb.SynthesizeRequest.FromString(data + junk)
    written = wire.with_audio(pb.SynthesizeResponse(seed=seed), bytes(size))
    assert pb.SynthesizeResponse.FromString(written) == pb.SynthesizeResponse(seed=seed, audio=bytes(size))


def test_a_full_table_of_pronunciations_is_not_too_many_fields(client):
    assert client.say("Hi.", pronunciations={f"word{n}": "reading" for n in range(5_000)}).audio


@pytest.mark.parametrize(("method", "timeouts"), [("Converse", 1), ("Synthesize", 1), ("CreateVoice", 7)])
def test_only_an_upload_has_longer_for_its_first_message(server, channel, until, method, timeouts):
    requests = queue.SimpleQueue()
    call = channel(server).stream_stream(f"/omnivoice.v1.TextToSpeech/{method}")(iter(requests.get, None))
    (ours,) = until(lambda: [one for one in list(server.service.calls) if one.awaits_client()])
    ours.active_at -= 300 * (timeouts - 1)
    assert not ours.is_idle(300)
    ours.active_at -= 301
    assert call.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    requests.put(None)


def test_the_client_imports_nothing_of_the_server_or_the_model():
    code = "import sys, omnivoice_rt.server.client; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True
    ).stdout.split()
    assert "grpc" in loaded
    assert not {"torch", "av", "riva", "prometheus_client", "tokenizers"} & set(loaded)
