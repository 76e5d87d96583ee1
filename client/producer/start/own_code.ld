/* Gathers the linked library's code and constants on pages of their own: see base/own_code.h. */
SECTIONS
{
    .text 0 : { *(.text.always_runnable) }
    xrayd_code 0 : ALIGN(4096) {
        own_code_start = .;
        *(.text .text.* .rodata .rodata.*)
        . = ALIGN(4096);
        own_code_end = .;
    }
}
