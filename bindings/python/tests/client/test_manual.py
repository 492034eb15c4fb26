"""The programs of docs/python.md, as they are printed there."""

import re
import subprocess
import unittest
from pathlib import Path

from support import PATIENCE, WithBroker, python, run_python

MANUAL = (Path(__file__).resolve().parents[4] / "docs/python.md").read_text()
FIRST, ASYNCIO, WORKER, TOKEN = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)


class Manual(WithBroker):
    def with_our_broker(self, program):
        return re.sub(r'"tcp://.*?"', repr(self.broker.url), program)

    def test_the_first_program(self):
        self.assert_silent_success(run_python(FIRST), "hello 7\none None\ntwo None\n")

    def test_the_asyncio_program(self):
        self.assert_silent_success(run_python(self.with_our_broker(ASYNCIO)), "hello\n")
        self.assertEqual(self.broker.depth("/queue/jobs"), 0)

    def test_the_test_of_the_worker(self):
        process = run_python(f"__name__ = 'billing'\n{self.with_our_broker(WORKER)}test_a_bad_order_is_set_aside()")
        self.assertEqual((process.returncode, process.stdout), (0, "billing 5\n"))

    def test_the_worker_stops_cleanly_on_sigterm(self):
        self.client.send("/queue/orders", '{"total": 7}')
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(python(self.with_our_broker(WORKER)), **pipes) as service:
            try:
                self.broker.wait_until_empty("/queue/orders", PATIENCE)
                service.terminate()
                self.assertEqual((service.communicate(timeout=PATIENCE)[0], service.returncode), ("billing 7\n", 0))
            finally:
                service.kill()


if __name__ == "__main__":
    unittest.main()
