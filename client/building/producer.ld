/* Installed as libxrayd-producer.a. A program need not call the library, and a linker leaves out
   an archive that nothing asks for. The first file asks for it. */
INPUT(xrayd/wanted.o xrayd/libxrayd-producer.a)
