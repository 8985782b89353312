import numpy as np
import pytest

from omnivoice_rt import Voice


@pytest.fixture
def voice():
    return Voice(
        np.random.default_rng(0).integers(0, 1024, (8, 60)), "The ferry leaves the north pier at dawn."
    )


@pytest.fixture
def story():
    """`count` paragraphs, each one segment of about 4 s."""
    return lambda count: "\n\n".join(
        f"On day {day} the ferry left the north pier and crossed the grey water." for day in range(count)
    )
