# shellcheck shell=bash
# What scripts/install and scripts/package share. A bundle is the part of a conda environment that Reprise uses.
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# What the programs read beside their libraries: certificates, terminals' keys, and the encodings of PDFs.
data=(ssl/cacert.pem share/terminfo share/poppler)
# The programs of other packages that reprise-extract runs.
converters=(bin/pandoc bin/pdfimages)

# libraries ENVIRONMENT PROGRAM...: what the programs load from the environment, relative to it.
libraries() {
    local base=$1 file
    shift
    env -u LD_LIBRARY_PATH ldd "$@" | sed -n 's/.* => \(.*\) (0x.*/\1/p' | sort -u | while IFS= read -r file; do
        realpath --relative-base="$base" "$(realpath "${file%/*}")/${file##*/}" --no-symlinks
    done | grep -v '^/' | sort -u
}

# records_of ENVIRONMENT: the records of the packages that have the files on stdin, or what those link to.
records_of() {
    local records=("$1"/conda-meta/*.json) file
    while IFS= read -r file; do
        if [[ -d $1/$file ]]; then
            printf '"%s/\n' "$file"
        else
            printf '"%s"\n' "$file" "$(realpath --relative-base="$1" "$1/$file")"
        fi
    done | grep -lF --file=- "${records[@]}"
}

# packages_of_build: the packages that build/release runs with, exactly, as a list for `create --file`. Copying their
# files would not do, as some hold the path of their environment.
packages_of_build() {
    local run record
    run=$(cd "$envs/run" && pwd -P)
    echo @EXPLICIT
    {
        libraries "$run" "$root"/build/release/reprise{,-extract} "$run/bin/pdfimages" | grep -vE 'lib(llama|mtmd|ggml|mkl)'
        printf '%s\n' "${converters[@]}" "${data[@]}"
    } | records_of "$run" | while IFS= read -r record; do
        grep -m1 -oE '"url": "[^"]+\.(conda|tar\.bz2)"' "$record" | cut -d'"' -f4
    done
}

# bundled_files ENVIRONMENT: what Reprise uses of the environment that it is installed in, relative to it.
bundled_files() {
    printf '%s\n' bin/reprise{,-extract} "${converters[@]}" "${data[@]}" \
        share/{reprise,bash-completion/completions/reprise,zsh/site-functions/_reprise,fish/vendor_completions.d/reprise.fish}
    libraries "$1" "$1"/bin/{reprise,reprise-extract,pdfimages}
    # llama.cpp's back ends, if it loads them itself.
    find "$1/lib/reprise" -type f -name 'libggml-*.so' -printf 'lib/reprise/%f\n'
}

# copy_bundle ENVIRONMENT FOLDER STRIP: fills the folder with those files. It has no links, which a wheel cannot hold.
copy_bundle() {
    bundled_files "$1" | (cd "$1" && xargs --delimiter='\n' cp --recursive --dereference --parents --target-directory="$2")
    find "$2"/{bin,lib} -type f -exec "$3" --strip-unneeded {} +
    chmod -R u+w,go-w,a+rX "$2"
}
