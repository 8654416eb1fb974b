# shellcheck shell=bash
# Usage: as_user.sh archive|wheel
# Installs Reprise as docs/install.md says, and uses it.
set -euo pipefail

model=HuggingFaceTB/SmolLM2-135M-Instruct

# expect TEXT COMMAND...: the command must succeed, and print the text.
expect() {
    local output
    if ! output=$("${@:2}") || [[ $output != *"$1"* ]]; then
        echo "FAILED: ${*:2}"$'\n'"It should print \"$1\", and printed: $output" >&2
        exit 1
    fi
    echo "ok: ${*:2}: ${output:0:100}"
}

# ask FILE [FLAG...]
ask() {
    reprise ask --temp 0 -n 24 "${@:2}" "/given/$1" "What is the name of the cat?"
}

text_of() {
    reprise doc add --no-read --id file "/given/$1" >/dev/null && reprise doc show file
}

# Without a description of the terminal, libedit complains, and the arrow keys insert their codes.
chat_on_a_terminal() {
    local screen
    screen=$({ sleep 2 && printf '/exit\n'; } | TERM=xterm-256color script --quiet --return --command 'reprise chat' /dev/null) &&
        [[ $screen != *"dumb terminal"* ]] && echo "no complaint"
}

# A system's libraries must not stand in for the bundle's, even if LD_LIBRARY_PATH lists them.
libraries_from_outside() {
    LD_LIBRARY_PATH=/usr/lib/$(uname -m)-linux-gnu ldd "$1"/bin/{reprise,reprise-extract,pdfimages} |
        grep -F '=>' | grep -vF "$1/" | grep -vE '^\s*lib(c|m|dl|rt|pthread|resolv|util)\.so' || echo none
}

# use BUNDLE
use() {
    expect Marmalade ask note.txt -hf "$model"
    expect Biscuit ask letter.pdf
    expect Pepper ask book.epub
    expect 会議 text_of japanese.pdf
    expect 'holds a picture' text_of scan.pdf
    expect 'no complaint' chat_on_a_terminal
    expect none libraries_from_outside "$1"
    expect 'GPL' grep '^poppler ' "$1/NOTICE"
    expect 'GNU GENERAL PUBLIC LICENSE' head -1 "$1/share/reprise/licenses/poppler/COPYING"
    expect 'ggml' grep Copyright "$1/share/reprise/licenses/llama.cpp/LICENSE"
}

if type -P cc c++ gcc clang conda mamba micromamba pandoc; then
    echo "FAILED: this root is not clean" >&2
    exit 1
fi

if [[ $1 == archive ]]; then
    mkdir 'first place' bin
    tar -xf /given/reprise-*.tar.gz -C 'first place' --strip-components=1
    expect reprise 'first place/bin/reprise' --version
    mv 'first place' 'moved to ünïcode'
    ln -s "$PWD/moved to ünïcode/bin/reprise" bin
    # The system has no certificates, so a download works only if the archive's own are found.
    cat /given/authorities.crt >>'moved to ünïcode/ssl/cacert.pem'
    PATH=$PWD/bin:$PATH
    use "$PWD/moved to ünïcode"
else
    python3 -m venv 'an environment'
    PATH=$PWD/an\ environment/bin:$PATH
    pip install --quiet --no-index /given/reprise-*.whl
    use "$(python -c 'import reprise; print(reprise.__path__[0])')/_bundle"
    expect "$(reprise --version)" python -m reprise --version
    expect Biscuit python /given/use_module.py
    pip uninstall --quiet --yes reprise
    if find 'an environment' -iname '*reprise*' | grep .; then exit 1; fi
fi
