/*
 * See producer.ld. The symbol is hidden, so a shared library with a copy of the archive cannot
 * answer for it. This file defines nothing, so a link may name the library twice.
 */
__asm__(".globl xrayd_linked_start");
