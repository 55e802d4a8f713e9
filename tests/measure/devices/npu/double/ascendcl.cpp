// Stands in for CANN's libascendcl.so. The double of torch_npu empties its L2 when `flushes` moves.
extern "C" {
int flushes = 0;
int status = 0;

int aclrtDeviceL2CacheFlush(void*) {
  flushes += status == 0;
  return status;
}
}
