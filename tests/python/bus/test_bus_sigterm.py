"""SIGTERM closes a bus."""

import signal

import pytest
from support import PATIENCE, python


@pytest.mark.unsanitized
def test_sigterm_removes_the_listeners_without_waiting_for_the_session(
    zookeeper, root, spawn, other_bus
):
    script = """
        import fanhub, sys, time
        bus = fanhub.Bus(sys.argv[1], root=sys.argv[2], session_timeout=30)
        reply = bus.expect("a", 600)
        print("ready", flush=True)
        time.sleep(600)
    """
    process = spawn(python(script, zookeeper.hosts, root))
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    assert process.wait(PATIENCE) == -signal.SIGTERM
    assert not other_bus.publish("a", "x")
