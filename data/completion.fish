function __berth_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    $words[1] --complete $words[2..] "$current" 2>/dev/null
end
complete -c berth -a '(__berth_complete)'
complete -c berth -f -n '__berth_complete | string length -q'
