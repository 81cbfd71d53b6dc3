#include "cli/arguments.h"
#include "cli/help/help.h"

#include <openssl/crypto.h>
#include <sys/stat.h>

static int dispatch(struct call *call)
{
    bool wants_help = call_option(call, "help") != NULL;
    if (call_option(call, "version")) {
        puts("mq-sidecar " VERSION);
        return EXIT_SUCCESS;
    }
    if (!call->command) {
        help_overview(wants_help ? stdout : stderr, call->operands[0]);
        return wants_help ? EXIT_SUCCESS : EXIT_USAGE;
    }
    if (wants_help) {
        help_command(call->command);
        return EXIT_SUCCESS;
    }
    return call->command->run(call);
}

/* A reader that has had enough, such as head(1), is no fault. */
static bool output_was_lost(void)
{
    struct stat target;
    return (fflush(stdout) != 0 || ferror(stdout)) && fstat(fileno(stdout), &target) == 0 &&
           !S_ISFIFO(target.st_mode) && !S_ISSOCK(target.st_mode);
}

int main(int argc, char **argv)
{
    /* The exit does not wait for librdkafka's threads, so it must not free OpenSSL's state under them. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    struct call call;
    int status = arguments_parse(&call, argc, argv) ? dispatch(&call) : EXIT_USAGE;
    if (output_was_lost())
        status = call_fail(&call, "could not write all of the output; is the disk full?");
    call_clear(&call);
    return status;
}
