import pytest


@pytest.fixture(scope="session")
def face_renderer(landmarker, astronaut):
    from tests.clips import FaceRenderer  # `make test-floors` runs some of these tests without OpenCV

    return FaceRenderer(astronaut, landmarker(astronaut)[0].points)
