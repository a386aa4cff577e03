#!/usr/bin/env bash
# Runs a file of tests against the wheel, installed by pip outside the checkout.
set -euo pipefail
: "${TORCH_PYTHON:?run the tests through ./dev test}"
tar -xf tools/wheel.tar -C "$TEST_TMPDIR" --no-same-owner
"$TORCH_PYTHON" -m pip install --quiet --no-index --no-compile --root-user-action=ignore \
  --disable-pip-version-check --target "$TEST_TMPDIR/site" "$TEST_TMPDIR"/*.whl
export PYTHONPATH=$TEST_TMPDIR/site PATH=$TEST_TMPDIR/site/bin:$PATH OMP_NUM_THREADS=1
export PYTHONDONTWRITEBYTECODE=1 XDG_STATE_HOME=$TEST_TMPDIR/state
exec "$TORCH_PYTHON" -m pytest -p no:cacheprovider --rootdir=tests/python --tb=short -rP \
  --junitxml="$XML_OUTPUT_FILE" -k "${TESTBRIDGE_TEST_ONLY:-}" "$1"
