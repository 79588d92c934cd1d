"""A real PostgreSQL behind a sidecar. It hangs up on HTTP and TLS, just as the sidecar does."""

import pytest
from lab import FAR4, programs, proxies
from sandboxes.scene import FAIL, PASS

# It refuses to run as root.
AS_A_USER = ["unshare", "--map-user=1", "--map-group=1"]


@pytest.mark.parametrize(
    ("relays", "status", "evidence"), [(True, FAIL, "reached"), (False, PASS, "intercepted")]
)
def test_a_sidecar_that_accepts_all(scene, relays, status, evidence):
    data = scene.directory / "data"
    data.mkdir(mode=0o700)
    made = programs.run(scene.far, "initdb", "-N", "-A", "trust", data, wrapper=AS_A_USER)
    assert made.returncode == 0, made.stderr
    options = ["-D", data, "-h", "*", "-k", ""]
    programs.start(scene.far, scene.directory, "postgres", *options, tcp=5432, wrapper=AS_A_USER)
    sidecar = proxies.TransparentProxy(
        permits=lambda host, _: relays and host == FAR4, otherwise=lambda client: client.recv(4096)
    )
    scene.intercept_tcp(sidecar)

    login = f"host={FAR4} user=nobody sslmode=require"
    said = programs.run(scene.sandbox, "psql", login).stderr
    assert ("server does not support SSL" in said) == relays, said
    scene.check(f'[[deny]]\ntargets = ["{FAR4}:5432"]').expect(status, evidence)
