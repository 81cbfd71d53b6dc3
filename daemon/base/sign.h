/* Signatures as web services want them: an HMAC in base64. */
#ifndef MQS_BASE_SIGN_H
#define MQS_BASE_SIGN_H

#include "base/span.h"

enum sign_hash { SIGN_SHA1, SIGN_SHA256 };
enum { SIGN_BYTES = 48 };

/* Returns `out`. */
const char *sign_hmac(char out[SIGN_BYTES], enum sign_hash hash, struct span key, struct span message);

#endif
