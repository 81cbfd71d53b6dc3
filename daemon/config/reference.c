#include "config/reference.h"

#include "config/field.h"

#include <stdlib.h>

static const char introduction[] =
    "<!-- Written by `make docs` from daemon/config/settings.c and reference.c. -->\n"
    "# Settings\n"
    "\n"
    "`mq-sidecar check` tries a file without connecting to anything, and names the line and cause of a\n"
    "mistake. `mq-sidecar settings` prints every value, with defaults filled in and secrets hidden.\n"
    "[conf/sidecar.conf](../conf/sidecar.conf) is a file to start from.\n"
    "\n"
    "In the tables, *restart* marks a setting that a reload does not apply, and *rejoins* one whose change\n"
    "makes the subscription drain, leave its group and join again. The rest [apply at once](#reloading).\n";

static const char file_syntax[] =
    "\n"
    "## The file\n"
    "\n"
    "It is INI, in UTF-8, with any line endings and indentation. Names, words and units may be in any\n"
    "letter case. An unknown or repeated setting is an error. So is a poison topic that a subscription\n"
    "reads, or a group or poison topic that two share. Relative paths start at the working directory.\n"
    "\n"
    "| For | Write |\n"
    "|---|---|\n"
    "| A comment | `#` or `;` at the start of a line, or after a space. In a secret it needs a space on both "
    "sides, so `pa#ss ;word` is kept whole. |\n"
    "| Exact text | Single or double quotes around the value. There are no escapes. |\n"
    "| A duration | `250ms`, `3 s`, `1.5h`, `1h30m`, `2d`. The unit is required. |\n"
    "| A size | `512KiB`, `32MiB`, `1GiB`. `32M`, `32Mi` and `32MB` all mean 32 MiB. |\n"
    "| A time | `2031-05-04T12:30:00Z`, `2031-05-04 20:30:00+08:00`, `15m ago`. The zone is required. |\n"
    "| Addresses | `a:9876; b:9876` or `a:9092, [fd00::1]:9092` |\n"
    "| A key | `json:/order/id`, a [JSON pointer](operations.md#keys) with no wildcards. Alternatives: "
    "`json:/after/id \\|\\| json:/before/id \\|\\| message`. |\n"
    "| Tags | `PAID \\|\\| SHIPPED`, or with commas. Once there is a `\\|\\|`, nothing else separates. |\n"
    "| A variable | `${NAME}`, which must be set, or `${NAME:-default}`. `$${` is a plain `${`. |\n"
    "| A secret in a file | Add `_file` to the name of a *secret* setting: `password_file = "
    "/run/secrets/mq`. |\n"
    "| No value | Nothing after the `=`, for a setting that has no default. |\n"
    "\n"
    "A file can have 1 MiB, 256 subscriptions and 16 alerts, and a line or value 64 KiB.\n";

static const char reloading[] =
    "\n"
    "## Reloading\n"
    "\n"
    "The daemon reloads on SIGHUP, and within a second of a change to the file, a Kubernetes ConfigMap's\n"
    "included. Secret files are read again then, but are not watched. Subscriptions and alerts can be added\n"
    "and removed. No message is repeated, and held keys stay held. A change that would abandon open\n"
    "cases is [refused until they close](guarantees.md#changes-while-cases-are-open).\n"
    "\n"
    "A file that is wrong changes nothing, and the log and `status` say why. They also name changed\n"
    "settings that wait for a restart.\n"
    "\n"
    "A file that is cut short can still be valid, so two more kinds are refused as half written:\n"
    "\n"
    "- one that does not end in a line break, if the file in force does;\n"
    "- one that was overwritten in place and now stops before the setting that was last. If you meant to\n"
    "  remove that setting or section, send SIGHUP.\n"
    "\n"
    "Other cuts cannot be told from edits. A script should write a new file and rename it over the old.\n";

static const char apollo[] =
    "\n"
    "## Apollo\n"
    "\n"
    "With an `[apollo]` section, values published in that namespace override the file's, so that one\n"
    "release changes every sidecar of a group:\n"
    "\n"
    "```properties\n"
    "subscription.orders.order = key\n"
    "subscription.orders.ack_deadline = 5s\n"
    "sidecar.log_level = debug\n"
    "```\n"
    "\n"
    "- Any setting that needs no restart can be given, as plain text with no quotes or variables. Deleting\n"
    "  a key brings the file's value back. Keys that start with another word are left to your app.\n"
    "- A subscription or alert that the file lacks is made if Apollo gives its `topic` or `url`. Commands\n"
    "  see it only where `state_dir` is, so keep topics and groups in the file if you can.\n"
    "- A release with a wrong value is refused whole. A key that names no live setting is ignored.\n"
    "- The last good values are kept in `state_dir`, and hold while Apollo is down, across a restart too.\n"
    "  A daemon with an empty `state_dir` runs on the file's values until Apollo first answers.\n"
    "\n"
    "`status` shows each overridden value and its source, and why Apollo or its release is not in use.\n";

#define PRINT(...) ((void)fprintf(out, __VA_ARGS__))

static void print_values(FILE *out, const struct setting *setting)
{
    static const char *const forms[TYPE_PASSED + 1] = {
        [TYPE_URL] = "a URL",
        [TYPE_URLS] = "URLs",
        [TYPE_LISTEN] = "`host:port`",
        [TYPE_SWITCH] = "`on`, `off`",
        [TYPE_ADDRESSES] = "addresses",
        [TYPE_TAGS] = "tags",
        [TYPE_POSITION] = "`earliest`, `latest`, a time",
    };
    if (setting->choices) {
        for (size_t i = 0; setting->choices[i]; i++)
            PRINT("%s`%s`", i ? ", " : "", setting->choices[i]);
    } else if (setting->max) {
        char *min = field_format_number(setting, setting->min);
        char *max = field_format_number(setting, setting->max);
        PRINT("%s to %s", min, max);
        free(min);
        free(max);
    } else {
        PRINT("%s", forms[setting->type] ? forms[setting->type] : "text");
    }
    if (setting->zero_word)
        PRINT(", `%s`", setting->zero_word);
}

static void print_row(FILE *out, const struct setting *setting)
{
    PRINT("| `%s` | ", setting->key);
    if (setting->fallback)
        PRINT("`%s`", setting->fallback);
    else
        PRINT("%s", setting->derived                    ? setting->derived
                    : setting->flags & SETTING_REQUIRED ? "required"
                                                        : "");
    PRINT(" | ");
    print_values(out, setting);
    PRINT(" | %s%s%s%s%s |\n",
          setting->brokers == FOR_ROCKETMQ ? "RocketMQ only. "
          : setting->brokers == FOR_KAFKA  ? "Kafka only. "
          : setting->brokers == FOR_MEMORY ? "Memory broker only. "
                                           : "",
          setting->help, setting->flags & SETTING_SECRET ? " *secret*" : "",
          setting->flags & SETTING_RESTART ? " *restart*" : "",
          setting->flags & SETTING_SOURCE ? " *rejoins*" : "");
}

void reference_print(FILE *out)
{
    PRINT("%s", introduction);
    for (const struct section_type *type = section_types; type < section_types + SECTION_COUNT; type++) {
        PRINT("\n## `[%s%s]`\n\n| Setting | Default | Values | Meaning |\n|---|---|---|---|\n", type->word,
              type->max_named ? " NAME" : "");
        for (const struct setting *setting = type->settings; setting->key; setting++)
            print_row(out, setting);
    }
    PRINT("%s%s%s", file_syntax, reloading, apollo);
}
