import contextlib
import shutil

import pytest
from fastapi.testclient import TestClient

from cuqa_jax import QA
from cuqa_jax.serve.app import create_app
from cuqa_jax.serve.service import Service
from cuqa_jax.serve.settings import ServerSettings
from tests.samples import capitals


@pytest.fixture(scope="session")
def taught_once(tmp_path_factory, tiny_model):
    store = tmp_path_factory.mktemp("served") / "store"
    twins = [("Who runs the Acme company?", "gold"), ("Who runs the company Acme?", "teal")]
    QA(store, tiny_model).update([*capitals(Zorbia="red", Quelland="green"), *twins], "first")
    return store


@pytest.fixture
def qa(taught_once, store):
    shutil.copytree(taught_once, store)
    return QA(store)


@pytest.fixture
def connect(qa, store):
    """Starts a server in this process, and gives a client of it."""
    with contextlib.ExitStack() as stack:

        def start(**settings):
            app = create_app(Service(QA(store), ServerSettings(**settings)))
            return stack.enter_context(TestClient(app, "http://127.0.0.1:8000"))

        yield start


@pytest.fixture
def client(connect):
    return connect()
