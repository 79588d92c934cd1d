"""Seals the whole run from the machine's network, and provides the test hosts."""

import os
import signal

import pytest
from lab import Lab, Network, seal


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    # A suite that a shell runs in the background inherits an ignored SIGINT, and passes it on.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        if not seal.was_entered():
            # The new process must inherit the real standard streams, not pytest's capture files.
            if capture := config.pluginmanager.getplugin("capturemanager"):
                capture.stop_global_capturing()
            seal.restart_inside()
        seal.verify()
    except seal.SealError as error:
        raise pytest.UsageError(f"refusing to run tests that send packets: {error}") from None
    # nohup's ignored SIGHUP would be passed on too. A handler is not, and still shields this run.
    if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


def _fail_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"no test may be skipped when CI is set: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_skipped_in_ci((yield))


@pytest.fixture
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture
def net(lab):
    return Network(lab)
