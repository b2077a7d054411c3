#include "view/public-paths.h"

const char *const live_in_etc[] = {
    "alternatives", /* links to programs */
    "ld.so.cache",  /* an index of libraries */
    /* Certificates of authorities, and which ciphers are allowed. Keys are in other folders. */
    "ssl/certs",
    "pki/ca-trust",
    "pki/tls/certs",
    "ca-certificates/extracted",
    "crypto-policies",
    nullptr,
};

const char *const reviewed_in_etc[] = {
    /* Where libraries are. */
    "ld.so.conf",
    "ld.so.conf.d",
    /* Certificates of authorities, and OpenSSL's choice of algorithms. */
    "ssl/cert.pem",
    "ssl/ca-bundle.pem",
    "ssl/openssl.cnf",
    "pki/tls/cert.pem",
    "pki/tls/openssl.cnf",
    /* Where the machine is, and what it runs. */
    "localtime",
    "timezone",
    "papersize",
    "locale.conf",
    "default/locale",
    "os-release",
    /* Tables of names, most of which are made from packages as they are installed. */
    "protocols",
    "services",
    "mime.types",
    "mailcap",
    "shells",
    "manpath.config",
    "man_db.conf",
    "fonts",
    "xml",
    "sgml",
    /* Keys and colours of editors. */
    "inputrc",
    "vim",
    /* Search paths and security rules of toolchains. Arch has java17-openjdk, and Debian java-17-openjdk. */
    "java*",
    "maven/m2.conf",
    "maven/logging",
    "mono",
    "R",
    "texmf",
    "fpc*.cfg",
    "python3*",
    nullptr,
};

const char *const withheld_in_etc[] = {
    /* berth writes its own, which say nothing of the host. */
    "passwd*",
    "group*",
    "hosts",
    "hostname",
    "machine-id",
    "resolv.conf",
    "nsswitch.conf",
    "mtab",
    "gitconfig",
    "gitattributes",
    /* Where credentials go, also in a company's own packages. */
    "*shadow*",
    "*netrc",
    "*npmrc",
    "*pip.conf",
    "*.keytab",
    "apt/auth.conf*",
    "apt/sources.list*",
    "yum.repos.d",
    "ssl/private",
    "pki/tls/private",
    /* They would set the PATH of a login shell anew, and so choose other programs than the caller's. */
    "profile",
    "zprofile",
    "zsh/zprofile",
    "environment",
    nullptr,
};

const char *const public_in_var[] = {
    /* Which packages are installed. /usr tells as much. */
    "/var/lib/dpkg",
    "/var/lib/rpm",
    "/var/lib/pacman/local",
    /* Indexes of what is in /usr. */
    "/var/cache/fontconfig",
    "/var/cache/man",
    /* Formats, font maps and word lists, which are made from packages as they are installed. */
    "/var/lib/texmf",
    "/var/lib/ghostscript",
    "/var/lib/aspell",
    "/var/lib/ispell",
    /* Libraries, which `gem install` puts here on Debian. */
    "/var/lib/gems",
    nullptr,
};
