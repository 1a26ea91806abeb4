import time
from collections import defaultdict
from queue import Empty

from jupyter_client.manager import start_new_kernel

from support import PATIENCE


class Kernel:
    """A real IPython kernel, driven as JupyterLab drives one. It keeps all that the kernel says."""

    def __init__(self, folder):
        self.manager, self.client = start_new_kernel(startup_timeout=60, cwd=folder)
        self.messages = []
        self._printed = defaultdict(str)

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def start(self, code, cell=None):
        """Returns the id of this run of the cell."""
        content = {"code": code, "silent": False, "store_history": True, "stop_on_error": False}
        request = self.client.session.msg(
            "execute_request", content, metadata={"cellId": cell} if cell else {}
        )
        self.client.shell_channel.send(request)
        return request["header"]["msg_id"]

    def finish(self, run):
        """Returns the reply's content."""
        self.until(lambda: any(m["content"].get("execution_state") == "idle" for m in self.of(run)))
        while (reply := self.client.get_shell_msg(timeout=PATIENCE))["parent_header"][
            "msg_id"
        ] != run:
            pass
        return reply["content"]

    def run(self, code, cell=None):
        run = self.start(code, cell)
        reply = self.finish(run)
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        return run

    def value(self, expression):
        return self.printed(self.run(f"print({expression})")).strip()

    def printed(self, run):
        return self._printed[run]

    def of(self, run):
        return [m for m in self.messages if m["parent_header"].get("msg_id") == run]

    def until(self, condition):
        deadline = time.monotonic() + 3 * PATIENCE
        while not (result := condition()):
            assert time.monotonic() < deadline, "the condition never held"
            self._listen()
        return result

    def _listen(self):
        try:
            message = self.client.get_iopub_msg(timeout=0.05)
        except Empty:
            return
        if message["msg_type"] == "comm_open":
            message["content"]["data"] = None  # A chart's is large.
        if message["msg_type"] == "stream":
            self._printed[message["parent_header"].get("msg_id")] += message["content"]["text"]
        self.messages.append(message)
