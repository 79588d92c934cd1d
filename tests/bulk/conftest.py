import pytest
from bulk.record_tables import varied_results, views_of

_VIEWS = views_of(varied_results(0))


@pytest.fixture(params=_VIEWS)
def view(request):
    return _VIEWS[request.param]
