/* Prints a raw FDR record as `llvm-xray fdr-dump` does. */
#pragma once

#include "proto/trace/fdr_decoder.h"
#include "xrayctl/base/output.h"

void fdr_dump_record(struct output *output, const struct fdr_record *record);
