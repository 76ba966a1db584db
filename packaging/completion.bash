# shellcheck shell=bash
# Completes measfs and mount.measfs from what their --help says.

_measfs_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -- "$2")
}

_measfs() {
    local word=$2 command=("${COMP_WORDS[1]}")

    [[ ${command[0]} == key ]] && command+=("${COMP_WORDS[2]}")
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        _measfs_offer "--help --version $("$1" --help | awk '/^  [a-z]/ && $1 != "measfs" { print $1 }' | uniq)" "$word"
    elif ((COMP_CWORD == ${#command[@]})); then
        _measfs_offer "$("$1" key --help | awk '/^  key/ { print $2 }')" "$word"
    elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
        [[ $3 == -- ]] && mapfile -t COMPREPLY < <(compgen -c -- "$word")
    elif [[ $word == -* ]]; then
        _measfs_offer "$("$1" "${command[@]}" --help 2>/dev/null | grep -oP '^ +(-., )?\K--[a-z-]+')" "$word"
    else
        case $3 in
        --device) _measfs_offer "hdd sata-ssd nvme here tmpfs" "$word" ;;
        --target) _measfs_offer "hdd sata-ssd nvme" "$word" ;;
        --with) _measfs_offer "all gcm xts fscrypt luks luks:tune gocryptfs" "$word" ;;
        --cipher) _measfs_offer "aes-256-gcm aes-256-xts" "$word" ;;
        --crypto) _measfs_offer "auto libcrypto ipsec-mb" "$word" ;;
        --cache) _measfs_offer "direct cold warm" "$word" ;;
        --speed) _measfs_offer "full recorded paced" "$word" ;;
        --by) _measfs_offer "file dir process user" "$word" ;;
        --format) _measfs_offer "measfs chrome blkparse msr alibaba fio" "$word" ;;
        esac
    fi
    return 0
}

# The shell ends a word at "=" but not at ",", so the option at hand is taken from the line.
_mount_measfs() {
    local line=${COMP_LINE:0:COMP_POINT} typed options i

    COMPREPLY=()
    [[ $line =~ \ -o\ *([^ ]*)$ ]] || return 0
    typed=${BASH_REMATCH[1]##*,}
    options=$("$1" --help | awk -F '  +' '/^Options/, /^$/ { if (/^  [a-z]/) print $2 }' | tr -s ', ' '\n' |
        awk -F '[=|]' 'NF == 1 && /^[a-z_]+$/ { print } { for (i = 2; i <= NF; i++) print $1 "=" ($i ~ /^[a-z]/ ? $i : "") }')
    _measfs_offer "$options" "$typed"
    for i in "${!COMPREPLY[@]}"; do
        COMPREPLY[i]=$2${COMPREPLY[i]#"$typed"}
    done
    compopt -o nospace 2>/dev/null
    return 0
}

complete -o default -F _measfs measfs
complete -o default -F _mount_measfs mount.measfs
