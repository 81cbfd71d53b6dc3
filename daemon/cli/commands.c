/* The table of commands. */
#include "cli/command.h"

extern const struct command command_run;
extern const struct command command_check;
extern const struct command command_settings;

extern const struct command command_init;
extern const struct command command_doctor;
extern const struct command command_send;
extern const struct command command_tail;

extern const struct command command_poison_list;
extern const struct command command_poison_show;
extern const struct command command_poison_replay;
extern const struct command command_poison_drop;
extern const struct command command_poison_verify;
extern const struct command command_poison_import;
extern const struct command command_poison_archive;

extern const struct command command_exec;
extern const struct command command_forward;

extern const struct command command_status;
extern const struct command command_trace;
extern const struct command command_pause;
extern const struct command command_resume;
extern const struct command command_seek;
extern const struct command command_breaker_open;
extern const struct command command_breaker_close;

extern const struct command command_help;

/* clang-format off */
const struct command *const commands[] = {
    &command_run,
    &command_check,
    &command_settings,

    &command_init,
    &command_doctor,
    &command_send,
    &command_tail,

    &command_poison_list,
    &command_poison_show,
    &command_poison_replay,
    &command_poison_drop,
    &command_poison_verify,
    &command_poison_import,
    &command_poison_archive,

    &command_exec,
    &command_forward,

    &command_status,
    &command_trace,
    &command_pause,
    &command_resume,
    &command_seek,
    &command_breaker_open,
    &command_breaker_close,

    &command_help,
    NULL,
};
/* clang-format on */
