"""In an environment without an extra, a test that turns out to need it is skipped."""

import pytest

from opereg import InputError


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except InputError as error:
        if "which is not installed. In a clone of opereg" not in str(error):
            raise
        pytest.skip(str(error))
