import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from omnivoice_rt.cli.main import build_parser

yaml = pytest.importorskip("yaml")

DEPLOY = Path(__file__).parents[2] / "deploy"
KUBERNETES = DEPLOY / "kubernetes"


@pytest.fixture(scope="module")
def manifests():
    names = yaml.safe_load((KUBERNETES / "kustomization.yaml").read_text())["resources"]
    assert {*names, "kustomization.yaml"} == {path.name for path in KUBERNETES.glob("*.yaml")}
    return [manifest for name in names for manifest in yaml.safe_load_all((KUBERNETES / name).read_text())]


def specs(manifests, kind):
    return {one["metadata"]["name"]: one["spec"] for one in manifests if one["kind"] == kind}


def serve_arguments(monkeypatch, dockerfile, environment):
    """What `serve` makes of the image's variables and these. Each must be one that it reads."""
    variables = dict(re.findall(r"(OMNIVOICE_\w+)=(\S+)", (DEPLOY / dockerfile).read_text())) | environment
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    args = build_parser("serve").parse_args(["serve"])
    assert {name.removeprefix("OMNIVOICE_").lower() for name in variables} <= {*vars(args), "cache"}
    return args


@pytest.mark.parametrize("version", ["1.30", "1.36"])
def test_the_manifests_fit_kubernetes_schemas(manifests, version):
    validate = pytest.importorskip("kubernetes_validate").validate
    for manifest in manifests:
        if manifest["kind"] != "Middleware":
            validate(manifest, version, strict=True)


def test_traefik_s_own_resource_is_what_the_replicas_are_tested_with(manifests):
    before_the_template = (DEPLOY / "traefik" / "routes.yaml").read_text().partition("  services:")[0]
    assert specs(manifests, "Middleware") == yaml.safe_load(before_the_template)["http"]["middlewares"]


def test_the_manifests_agree_with_the_server_and_with_each_other(manifests, monkeypatch):
    template = specs(manifests, "Deployment")["omnivoice"]["template"]
    pod, (container,) = template["spec"], template["spec"]["containers"]
    environment = {variable["name"]: variable.get("value", "secret") for variable in container["env"]}
    args = serve_arguments(monkeypatch, "Dockerfile", environment)
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert ports == {"http": args.http_port, "grpc": args.grpc_port, "metrics": args.metrics_port}
    assert template["metadata"]["annotations"]["prometheus.io/port"] == str(args.metrics_port)
    assert pod["terminationGracePeriodSeconds"] > args.drain_delay + args.drain_timeout
    assert {"name": "voices", "mountPath": str(args.voices)} in container["volumeMounts"]
    claims = {one["persistentVolumeClaim"]["claimName"] for one in pod["volumes"] if "emptyDir" not in one}
    assert claims == set(specs(manifests, "PersistentVolumeClaim"))

    services = specs(manifests, "Service")
    for rule in specs(manifests, "Ingress")["omnivoice"]["rules"]:
        backend = rule["http"]["paths"][0]["backend"]["service"]
        (port,) = services[backend["name"]]["ports"]
        assert port["name"] == backend["port"]["name"] and port["targetPort"] in ports
        assert services[backend["name"]]["selector"] == template["metadata"]["labels"]


def test_the_volumes_are_given_to_the_servers_user(manifests):
    server = specs(manifests, "Deployment")["omnivoice"]["template"]["spec"]
    job = specs(manifests, "Job")["omnivoice-ownership"]["template"]["spec"]
    (container,), user = job["containers"], server["securityContext"]["runAsUser"]
    assert job["volumes"] == [one for one in server["volumes"] if "persistentVolumeClaim" in one]
    assert container["command"][1:] == [
        f"{user}:{user}",
        *(one["mountPath"] for one in container["volumeMounts"]),
    ]


def test_the_autoscaler_s_metric_is_one_that_the_server_exports(manifests, tmp_path):
    pytest.importorskip("prometheus_client")
    from omnivoice_rt import VoiceStore
    from omnivoice_rt.server.keys import Keys
    from omnivoice_rt.server.service import Service
    from omnivoice_rt.server.settings import Settings

    name = specs(manifests, "HorizontalPodAutoscaler")["omnivoice"]["metrics"][0]["pods"]["metric"]["name"]
    assert Service(Settings(), VoiceStore(tmp_path), Keys()).metrics.registry.get_sample_value(name) == 0
    (rule,) = yaml.safe_load((KUBERNETES / "values" / "prometheus-adapter.yaml").read_text())["rules"][
        "custom"
    ]
    assert rule["seriesQuery"].startswith(name + "{")


@pytest.mark.parametrize("dockerfile", ["Dockerfile", "Dockerfile.jetson"])
def test_an_image_is_not_root_and_opens_the_ports_that_it_names(dockerfile, monkeypatch):
    args, lines = serve_arguments(monkeypatch, dockerfile, {}), (DEPLOY / dockerfile).read_text().splitlines()
    assert "USER 10001" in lines and f"EXPOSE {args.http_port} {args.grpc_port}" in lines
    assert not args.no_auth


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose on PATH")
def test_compose_gives_each_replica_a_gpu_and_traefik_every_replica(monkeypatch):
    def config(**variables):
        command = ["docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format", "json"]
        return subprocess.run(command, env={"PATH": os.environ["PATH"], **variables}, capture_output=True)

    assert b"OMNIVOICE_API_KEY" in config().stderr
    replicas = json.loads(config(OMNIVOICE_API_KEY="secret").stdout)["services"]
    traefik, gpus = replicas.pop("traefik"), set()
    assert {port["host_ip"] for port in traefik["ports"]} == {"127.0.0.1"}
    for name, replica in replicas.items():
        args = serve_arguments(monkeypatch, "Dockerfile", replica["environment"])
        assert f"{name}:{args.http_port}" in traefik["environment"]["HTTP_REPLICAS"].split(",")
        assert f"{name}:{args.grpc_port}" in traefik["environment"]["GRPC_REPLICAS"].split(",")
        minutes, seconds = re.fullmatch(r"(\d+)m(\d+)s", replica["stop_grace_period"]).groups()
        assert 60 * int(minutes) + int(seconds) > args.drain_delay + args.drain_timeout
        gpus |= {*replica["deploy"]["resources"]["reservations"]["devices"][0]["device_ids"]}
    assert len(gpus) == len(replicas) > 1
