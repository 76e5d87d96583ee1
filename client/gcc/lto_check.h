/*
 * With -flto the code is made at link time, and would have no sleds if the link lacked our flags.
 * This goes along with the code, and stops such a link. xrayd-sleds defines the symbol.
 */
__asm__(".ifndef .Lxrayd_sleds\n"
        ".error \"with -flto, link with $(pkg-config --libs xrayd-gcc), or there are no sleds\"\n"
        ".endif");
