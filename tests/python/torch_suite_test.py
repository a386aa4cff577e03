"""With MUSTER_REPLACE_GLOO=1, Muster passes each test of PyTorch's suite that stock Gloo passes."""

from torch_baseline import RECORD, VERSION, outcomes, recorded, run_on_stock_gloo


def test_passes_what_gloo_passes(tmp_path):
    names = recorded() if RECORD.exists() else run_on_stock_gloo(tmp_path)
    assert len(names) >= 85
    muster = outcomes(tmp_path, replace_gloo=True, names=names)
    expected = {"result": "passed", "backends": ["muster"]}
    others = sorted(name for name in names if muster[name] != expected)
    print(f"PyTorch {VERSION}: Muster passes {len(names) - len(others)} of Gloo's {len(names)}")
    for name in others:
        print(f"{name}, served by {muster[name]['backends']}: {muster[name]['result']}")
    assert others == []
