"""The recorded list of the tests that stock Gloo passes is still true."""

from torch_baseline import outcomes, passed_on_gloo


def test_gloo_passes_the_recorded_tests_and_no_others(tmp_path):
    passed = {name for name, outcome in outcomes("gloo", tmp_path).items() if outcome == "passed"}
    print(*sorted(passed), sep="\n")
    assert passed == passed_on_gloo()
