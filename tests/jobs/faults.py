"""Failures to inject into the loopback servers of both services, and into the job store."""

import itertools
import os
import time

from qfraud.jobs import JobStore

STALL_SECONDS = 5


def send_gateway_timeout(handler):
    handler.send_error(504)


def close_connection(handler):
    handler.close_connection = True


def stall_response(handler):
    time.sleep(STALL_SECONDS)


def send_corrupt_tls_record(handler):
    """Write an application-data record that fails authentication, bypassing the TLS layer."""
    os.write(handler.connection.fileno(), bytes([23, 3, 3, 0, 24]) + bytes(24))


def inject_fault(server, method, path_suffix, fault):
    """Replace the response to each matching request with `fault`."""

    def before_response(handler):
        is_match = handler.command == method and handler.path.partition("?")[0].endswith(path_suffix)
        if is_match:
            fault(handler)
        return is_match

    server.before_response = before_response


def clear_faults(server):
    server.before_response = lambda handler: False


def shorten_timeouts(monkeypatch):
    monkeypatch.setattr("qfraud.jobs.timeouts.MIN_REQUEST_TIMEOUT", 1.0)


def simulate_kill(monkeypatch, write_count):
    """Exit when a record is about to be written for the `write_count + 1`-th time; write nothing later."""
    write_record, counter = JobStore.write_record, itertools.count()

    def write_or_exit(store, record):
        if next(counter) >= write_count:
            raise SystemExit
        write_record(store, record)

    monkeypatch.setattr(JobStore, "write_record", write_or_exit)
