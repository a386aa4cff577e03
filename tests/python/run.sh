#!/usr/bin/env bash
# run.sh PYTHON FILE: runs a file of tests against the wheel, installed by pip outside the checkout.
set -euo pipefail
python=$1
export XDG_CACHE_HOME=${MUSTER_TEST_CACHE:?run the tests through ./dev test}
tar -xf tools/wheel.tar -C "$TEST_TMPDIR" --no-same-owner
"$python" -m pip install --quiet --no-index --no-compile --no-cache-dir --root-user-action=ignore \
  --disable-pip-version-check --target "$TEST_TMPDIR/site" "$TEST_TMPDIR"/*.whl
export PYTHONPATH=$TEST_TMPDIR/site PATH=$TEST_TMPDIR/site/bin:$PATH OMP_NUM_THREADS=1
export PYTHONDONTWRITEBYTECODE=1 XDG_STATE_HOME=$TEST_TMPDIR/state
# The first target compiles it into the shared cache, before any test's timeout starts.
if [[ -n ${COMPILE_ADAPTER:-} ]]; then
  "$python" -c "from muster.torch import _adapter; _adapter.load()"
fi
exec "$python" -m pytest -p no:cacheprovider --rootdir=tests/python --tb=short -rP \
  --junitxml="$XML_OUTPUT_FILE" -k "${TESTBRIDGE_TEST_ONLY:-}" "$2"
