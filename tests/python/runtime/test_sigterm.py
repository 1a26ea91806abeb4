"""SIGTERM, and the end of a process, close what is open."""

import re
import signal
import textwrap

import pytest
from support import PATIENCE, python, run_script, until
from support.asgi_sites import Site

pytestmark = pytest.mark.unsanitized

# A row goes from a handler to a queue, which writes only when it is flushed.
SERVICE = """
import asyncio, atexit, ctypes, multiprocessing, os, signal, sys, threading, time, fanhub

def save(batch):
    os.write(1, f"saved {len(batch)}\\n".encode())

def ready():
    os.write(1, b"ready\\n")

def begin():
    global hub, queue
    queue, hub = fanhub.DeferredQueue(save, period=600), fanhub.connect("memory://")
    hub.subscribe(7, lambda event: time.sleep(0.001) or queue.put(event["Id"], event))
    for number in range(20):
        hub.dispatch(7, {"Id": number})
"""


def service(source, *arguments):
    return python(SERVICE + textwrap.dedent(source), *arguments)


def terminate(process):
    """Returns what the process printed once it was ready, and how it ended."""
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    return outcome(process)


def outcome(process):
    process.wait(PATIENCE)
    return in_total(process.stdout.read()), process.stderr.read(), process.returncode


def in_total(printed):
    """An exit may write a queue in two batches, which this adds up."""
    return re.sub(
        r"(saved \d+\n)+",
        lambda run: f"saved {sum(map(int, run[0].split()[1::2]))}\n",
        printed,
    )


SHAPES = {
    "run": "begin(); ready(); hub.run()",
    "sleep": "begin(); ready(); time.sleep(600)",
    "busy": "begin(); ready()\nwhile True: pass",
    "with": "begin()\nwith queue, hub: ready(); hub.run()",
    "asyncio": """
        async def main():
            begin()
            async with queue, hub:
                ready()
                await hub.run_async()
        asyncio.run(main())
    """,
    "started off the main thread": """
        thread = threading.Thread(target=begin); thread.start(); thread.join()
        ready(); time.sleep(600)
    """,
    "another thread never ends": """
        begin(); threading.Thread(target=time.sleep, args=(600,)).start(); ready()
    """,
    "the main thread is stuck in C": """
        begin()
        libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(64)
        libc.pthread_mutex_lock(mutex)
        threading.Timer(0.1, ready).start()
        libc.pthread_mutex_lock(mutex)
    """,
    "the exception is swallowed": """
        begin()
        try:
            ready(); time.sleep(600)
        except BaseException:
            time.sleep(600)
    """,
}


def test_sigterm_handles_what_arrived_and_writes_what_is_queued(spawn):
    processes = {shape: spawn(service(source)) for shape, source in SHAPES.items()}
    for process in processes.values():
        assert process.stdout.readline() == "ready\n"
        process.terminate()
    outcomes = {shape: outcome(process) for shape, process in processes.items()}
    assert outcomes == dict.fromkeys(SHAPES, ("saved 20\n", "", -signal.SIGTERM))


def test_finally_blocks_and_atexit_functions_run_first(spawn):
    script = """
        begin()
        atexit.register(lambda: time.sleep(0.3) or queue.put("at exit", 1))
        try:
            ready(); hub.run()
        finally:
            queue.put("finally", 1)
            print("buffered")
    """
    printed, errors, status = terminate(spawn(service(script)))
    assert (sorted(printed.splitlines()), errors) == (["buffered", "saved 22"], "")
    assert status == -signal.SIGTERM


def test_a_second_sigterm_does_not_cut_the_writing_short(spawn):
    script = """
        def save_slowly(batch):
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.3)
            save(batch)
        queue = fanhub.DeferredQueue(save_slowly, period=600)
        with queue:
            queue.put(1, 1); ready(); time.sleep(600)
    """
    assert terminate(spawn(service(script))) == ("saved 1\n", "", -signal.SIGTERM)


def test_a_process_that_keeps_the_gil_still_ends(spawn):
    script = """
        begin()
        libc, mutex = ctypes.PyDLL(None), ctypes.create_string_buffer(64)  # Its calls keep the GIL.
        libc.pthread_mutex_lock(mutex)
        libc.write(1, b"locked\\n", 7)
        libc.pthread_mutex_lock(mutex)
    """
    process = spawn(service(script))
    assert process.stdout.readline() == "locked\n"

    def asleep():
        with open(f"/proc/{process.pid}/stat") as stat:
            return stat.read().split()[2] == "S"

    until(asleep)
    process.terminate()
    assert process.wait(2 * PATIENCE) == -signal.SIGTERM


def test_with_nothing_open_sigterm_ends_the_process(spawn):
    script = """
        fanhub.connect("memory://").close()
        while threading.active_count() > 1:
            time.sleep(0.01)
        try:
            ready(); time.sleep(600)
        finally:
            print("unwound")
    """
    assert terminate(spawn(service(script))) == ("", "", -signal.SIGTERM)


@pytest.mark.parametrize("order", ["own(); begin()", "begin(); own()"])
@pytest.mark.parametrize("handler", ["lambda *_: None", "signal.SIG_IGN"])
def test_the_programs_own_handler_is_left_alone(order, handler):
    script = f"""
        handler = {handler}
        def own():
            signal.signal(signal.SIGTERM, handler)
        {order}
        signal.raise_signal(signal.SIGTERM)
        assert signal.getsignal(signal.SIGTERM) is handler and not fanhub._core.sigterm_received()
        hub.dispatch(7, {{"Id": 20}})
    """
    assert in_total(run_script(SERVICE + textwrap.dedent(script))) == "saved 21\n"


def test_a_pipe_writes_acknowledges_and_gives_up_its_lease(redis, spawn):
    script = """
        hub = fanhub.connect(sys.argv[1])
        pipe = hub.pipe(fanhub.DeferredQueue(save, period=600), "Id", group="g", since="0")
        while pipe.stats()["pending"] < 100:
            time.sleep(0.01)
        ready(); hub.run()
    """
    redis.write(100)
    process = spawn(service(script, redis.url))
    until(lambda: redis.client.dbsize() == 2)
    assert terminate(process) == ("saved 100\n", "", -signal.SIGTERM)
    assert redis.client.keys() == [b"DeviceData"]
    assert redis.client.xpending("DeviceData", "g")["pending"] == 0


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children_of_multiprocessing(tmp_path, method):
    script = f"""
        def work(started, seconds):
            begin()
            started.set()
            time.sleep(seconds)

        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            mine = fanhub.DeferredQueue(save, period=600)
            mine.put(1, 1)
            for seconds in (0, 600):
                started = context.Event()
                child = context.Process(target=work, args=(started, seconds))
                child.start()
                started.wait()
                if seconds:
                    child.terminate()
                child.join()
                print(child.exitcode, flush=True)
    """
    printed = run_file(tmp_path, script)
    assert in_total(printed).splitlines() == ["saved 20", "0", "saved 20", "-15", "saved 1"]


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_child_that_starts_its_queue_on_import(tmp_path, method):
    script = f"""
        queue = fanhub.DeferredQueue(save, period=600).start()

        def work():
            queue.put(1, 1)

        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            context.set_forkserver_preload([])
            context.Process(target=work).start()
    """
    assert run_file(tmp_path, script) == "saved 1\n"


def run_file(folder, source):
    """A child that is not forked must be able to import the main script."""
    path = folder / "main.py"
    path.write_text(SERVICE + textwrap.dedent(source))
    script = "import os, sys; os.execv(sys.executable, [sys.executable, '-Wignore', sys.argv[1]])"
    return run_script(script, path)


def test_a_forked_child_with_nothing_of_its_own_just_ends():
    script = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        begin()
        if (child := os.fork()) == 0:
            signal.raise_signal(signal.SIGTERM)
            time.sleep(600)
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
    """
    assert in_total(run_script(SERVICE + textwrap.dedent(script))) == "-15\nsaved 20\n"


APP = """
import contextlib, fastapi, uvicorn
begin()

@contextlib.asynccontextmanager
async def lifespan(app):
    yield
    hub.dispatch(7, {"Id": 20})
    hub.close()
    queue.close()

app = fastapi.FastAPI(lifespan=lifespan)

@app.get("/slow")
async def slow():
    os.kill(os.getppid() if "gunicorn" in sys.modules else os.getpid(), signal.SIGTERM)
    await asyncio.sleep(0.5)
    return hub.stats()["subscribers"]

if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]))
"""


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("uvicorn app:app --port {port}", -signal.SIGTERM),
        ("app {port}", -signal.SIGTERM),
        ("gunicorn app:app -k fanhub.gunicorn.Worker -b 127.0.0.1:{port}", 0),
    ],
)
def test_a_server_finishes_its_requests_and_its_lifespan(cleanup, tmp_path, command, status):
    (tmp_path / "app.py").write_text(SERVICE + APP)
    site = Site(cleanup, tmp_path, command.split(), {}).wait()
    assert site.get("/slow") == 1
    assert site.process.wait(PATIENCE) == status
    log = site.log()
    assert "saved 21\n" in in_total(log)
    assert "Application shutdown complete" in log
    assert "Traceback" not in log


@pytest.mark.parametrize("ending", ["pass", "sys.exit(0)", "del hub", "asyncio.run(in_a_loop())"])
def test_at_exit_what_has_arrived_is_handled(spawn, ending):
    script = f"""
        async def in_a_loop():
            async def handle(event):
                await asyncio.sleep(0.001)
                queue.put(event["Id"], event)
            await hub.subscribe_async(8, handle)
            for number in range(20):
                hub.dispatch(8, {{"Id": 100 + number}})
        begin()
        {ending}
    """
    # Without a bookmark, the event that a loop's shutdown cancels is logged and not tried again.
    printed, errors, _ = outcome(spawn(service(script)))
    cancelled = errors.count("was cancelled in the middle of an event")
    assert len(errors.splitlines()) == cancelled
    assert printed == f"saved {(40 if 'loop' in ending else 20) - cancelled}\n"


def test_at_exit_what_cannot_be_handled_in_time_is_logged(spawn):
    script = """
        hub = fanhub.connect("memory://")
        hub.subscribe(7, lambda event: time.sleep(0.05))
        for _ in range(1000):
            hub.dispatch(7, {})
    """
    _, errors, status = outcome(spawn(service(script)))
    assert ("had handled all that had arrived" in errors, status) == (True, 0)


FINISHES = {
    "publish": "hub = fanhub.connect('memory://')\n"
    "def finish(batch): hub.publish(7, {'Id': 1}); save(batch)",
    "to_thread": "async def finish(batch): await asyncio.to_thread(save, batch)",
}


@pytest.mark.parametrize("ending", ["", "os.kill(os.getpid(), signal.SIGTERM); time.sleep(600)"])
@pytest.mark.parametrize("finish", FINISHES.values(), ids=FINISHES)
def test_finish_has_what_it_needs_for_the_last_rows(spawn, finish, ending):
    source = f"{finish}\nqueue = fanhub.DeferredQueue(finish, period=600)\nqueue.start()\n"
    source += f"atexit.register(queue.put, 1, 1)\n{ending}"
    assert outcome(spawn(service(source)))[:2] == ("saved 1\n", "")


def test_finish_may_use_the_programs_executor(spawn):
    source = """
        import concurrent.futures
        pool = concurrent.futures.ThreadPoolExecutor()
        queue = fanhub.DeferredQueue(lambda batch: pool.submit(save, batch).result(), period=600)
        queue.put(1, 1)
    """
    assert outcome(spawn(service(source))) == ("saved 1\n", "", 0)


def test_it_is_caught_again_when_the_program_removes_its_handler(spawn):
    source = """
        begin()
        signal.signal(signal.SIGTERM, print)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        def caught():
            mask = open('/proc/self/status').read().split('SigCgt:')[1].split()[0]
            return int(mask, 16) >> (signal.SIGTERM - 1) & 1
        while not caught():
            time.sleep(0.01)
        ready()
        time.sleep(600)
    """
    assert terminate(spawn(service(source))) == ("saved 20\n", "", -signal.SIGTERM)


def test_it_does_not_interrupt_the_flush_that_begins_an_exit(spawn):
    source = """
        def finish(batch):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)
            time.sleep(0.3)
            save(batch)
        queue = fanhub.DeferredQueue(finish, period=600)
        queue.put(1, 1)
    """
    assert outcome(spawn(service(source))) == ("saved 1\n", "", -signal.SIGTERM)
