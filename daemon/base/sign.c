#include "base/sign.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>

const char *sign_hmac(char out[SIGN_BYTES], enum sign_hash hash, struct span key, struct span message)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    HMAC(hash == SIGN_SHA1 ? EVP_sha1() : EVP_sha256(), key.data, (int)key.size,
         (const unsigned char *)message.data, message.size, digest, &size);
    EVP_EncodeBlock((unsigned char *)out, digest, (int)size);
    return out;
}
