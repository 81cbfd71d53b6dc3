/* The completion script for bash. */
#include "cli/arguments.h"
#include "cli/help/help.h"

/* The arm of a `case` that sets what can follow these words. */
static void print_arm(const struct command *command)
{
    const struct command_option *list[ARGUMENTS_MAX_OPTIONS];
    size_t count = arguments_options(command, list);
    printf("    ' %s'*) choices='", command->name);
    for (size_t i = 0; i < count; i++)
        printf(" --%s", list[i]->name);
    printf("' ;;\n");
}

static void print_next_words(void)
{
    printf("    '') choices='--help --version --config");
    for (const struct command *const *command = commands; *command; command++)
        printf(" %.*s", (int)arguments_first_word(*command), (*command)->name);
    printf("' ;;\n    esac\n");
    for (const struct command *const *command = commands; *command; command++) {
        int size = (int)arguments_first_word(*command);
        if ((*command)->name[size])
            printf("    [[ $words == ' %.*s' ]] && choices+='%s'\n", size, (*command)->name,
                   (*command)->name + size);
    }
}

void help_bash_completion(void)
{
    printf("# shellcheck shell=bash\n"
           "_mq_sidecar() {\n"
           "    local word=${COMP_WORDS[COMP_CWORD]} words='' choices='' i\n"
           "    COMPREPLY=()\n"
           "    for ((i = 1; i < COMP_CWORD; i++)); do\n"
           "        case ${COMP_WORDS[i]} in\n"
           "        -c | --config | -s | --subscription) ((++i == COMP_CWORD)) && return ;;\n"
           "        -*) ;;\n"
           "        *) words+=\" ${COMP_WORDS[i]}\" ;;\n"
           "        esac\n"
           "    done\n"
           "    case $words in\n");
    for (const struct command *const *command = commands; *command; command++)
        print_arm(*command);
    print_next_words();
    printf("    [[ $word != -* && $choices == ' --'* ]] && return # a value: bash offers files\n"
           "    mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$word\" | sort -u)\n"
           "}\n"
           "complete -o default -F _mq_sidecar mq-sidecar\n");
}
