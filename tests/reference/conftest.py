import pytest

pytest.register_assert_rewrite("harness", "comparison")

from harness import Home, Server  # noqa: E402


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    """Starts servers that last until the end of the module."""
    servers: list[Server] = []

    def start(*args, **options) -> Server:
        servers.append(Server(Home(tmp_path_factory.mktemp("user") / "home"), *args, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()
