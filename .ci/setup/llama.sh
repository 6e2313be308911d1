#!/bin/sh
# Put llama.cpp and a 135M-parameter model under .cache/llama, for tests/real_model.
# Run it from the repository's root. A second run does nothing.
set -eu

dir=.cache/llama
mkdir -p "$dir"

if [ ! -x "$dir/env/bin/llama-server" ] && ! command -v llama-server >/dev/null; then
    if ! command -v micromamba >/dev/null; then
        echo "The real-model test needs llama.cpp, and neither llama-server nor micromamba is on PATH." >&2
        echo "Install llama.cpp yourself, or install micromamba so that this script can get it from conda-forge." >&2
        exit 1
    fi
    micromamba create --quiet --yes --prefix "$PWD/$dir/env" --channel conda-forge 'llama.cpp=9222=cpu*'
fi

if [ ! -f "$dir/model.gguf" ]; then
    python3 -m venv --clear "$dir/convert"
    "$dir/convert/bin/python" -m pip install --quiet --disable-pip-version-check \
        gguf==0.19.0 huggingface-hub==2.10.0 ml-dtypes==0.7.0 safetensors==0.8.0
    # Some mirrors have this set to decades, which overflows the wait in httpcore2.
    HF_HUB_ETAG_TIMEOUT=86400 "$dir/convert/bin/python" tests/real_model/convert.py "$dir"
    rm -rf "$dir/convert" "$dir/download"
fi
