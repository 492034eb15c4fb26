/* The budget of a small chip. QEMU's MPS2 board has more of both at the same addresses. */
MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 64K
  RAM : ORIGIN = 0x20000000, LENGTH = 16K
}
