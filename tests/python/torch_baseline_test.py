"""The recorded list of the tests that stock Gloo passes is still true."""

import pytest

from torch_baseline import RECORD, VERSION, recorded, run_on_stock_gloo


@pytest.mark.skipif(not RECORD.exists(), reason=f"no list is recorded for PyTorch {VERSION}")
def test_gloo_passes_the_recorded_tests_and_no_others(tmp_path):
    passed = run_on_stock_gloo(tmp_path)
    print(f"{RECORD.name} should contain:", *sorted(passed), sep="\n")
    assert passed == recorded()
