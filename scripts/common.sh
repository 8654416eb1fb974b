# shellcheck shell=bash
# Set-up shared by the scripts. It prints only to stderr: stdout belongs to the program that is run.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
envs=$root/build/env

# Relative paths in the compiler cache let every clone share it.
export CCACHE_BASEDIR=$root CCACHE_COMPILERCHECK='%compiler% --version' CCACHE_NOHASHDIR=1
export CCACHE_SLOPPINESS=pch_defines,time_macros # Or it refuses precompiled headers.

# conda_tool ARG...: runs micromamba, mamba or conda, which is not to ask anything.
conda_tool() {
    local tool
    if ! tool=$(type -P micromamba || type -P mamba || type -P conda); then
        echo "Reprise needs micromamba, mamba or conda on PATH: install one, e.g. from https://mamba.readthedocs.io" >&2
        exit 1
    fi
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$tool" "$@" >&2 </dev/null
}

# environment NAME FILE: makes build/env/NAME hold the conda-forge packages that FILE lists.
environment() {
    local prefix=$envs/$1 file=$root/$2
    # An environment holds its own path, so a clone that was moved needs new ones.
    if cmp -s <(echo "$prefix" && cat "$file") "$prefix/.made-from"; then return; fi
    echo "Installing the packages of $2 into build/env/$1 ..." >&2
    rm -rf "$prefix"
    if [[ $1 == run ]]; then rm -rf "$root"/build/{release,dev,lint,asan,tsan}; fi
    conda_tool env create --quiet --prefix "$prefix" --file "$file"
    { echo "$prefix" && cat "$file"; } >"$prefix/.made-from"
}

# tool PROGRAM ARG...: runs a program of the build environment, untouched by the caller's compiler flags.
tool() {
    (cd "$root" && PATH=$envs/run/bin:$PATH env -u CXXFLAGS -u CPPFLAGS -u LDFLAGS "$@" </dev/null)
}

# llama_prefix: REPRISE_LLAMA_PREFIX as an absolute path, or nothing for the package.
llama_prefix() {
    if [[ -n ${REPRISE_LLAMA_PREFIX:-} ]]; then realpath --canonicalize-missing -- "$REPRISE_LLAMA_PREFIX"; fi
}

# llama_stamp: changes when another llama.cpp is named, or installed over the named one.
llama_stamp() {
    local prefix
    prefix=$(llama_prefix)
    if [[ -z $prefix ]]; then return; fi
    echo "$prefix"
    stat --format '%n %s %Z' "$prefix"/{include,bin,lib*,lib*/*}/{llama,libllama,libggml}* 2>/dev/null || true
}

# configure [CMAKE_ARG...]
configure() {
    local stamp=$root/build/release/.llama
    environment run environment.yml
    if [[ $# -eq 0 && -f $root/build/release/build.ninja ]] && cmp -s <(llama_stamp) "$stamp"; then return; fi
    rm -f "$stamp"
    tool cmake --preset release --log-level=WARNING -DREPRISE_LLAMA_PREFIX="$(llama_prefix)" "$@" >&2
    llama_stamp >"$stamp"
}

# build TARGET...: is silent when there is nothing to do.
build() {
    tool cmake --build --preset release --parallel "$(nproc)" --target "$@" |
        sed -u -e '/^ninja: no work to do/d' -e '/Re-checking globbed directories/d' >&2
}

# integration_tests PYTEST_ARG...: these tests often wait for a server, so one more runs than there are cores.
integration_tests() {
    local workers=$(($(nproc) + 1))
    (cd "$root" && "$envs/test/bin/python" -m pytest -c tests/pytest.ini --rootdir . \
        --numprocesses $((workers < 8 ? workers : 8)) --dist worksteal "$@")
}
