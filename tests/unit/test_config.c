#include "base/file.h"
#include "base/memory.h"
#include "config/dump.h"
#include "config/reference.h"
#include "unit/unit.h"

#include <stdlib.h>

#define BROKER "[broker]\naddress = a:1\n"                                    /* lines 1 and 2 */
#define ORDERS "[subscription orders]\ntopic = t\ngroup = g\nkey = message\n" /* then 3 to 6 */
#define CLEAN BROKER ORDERS

static struct config *parse(const char *text)
{
    struct error err = {""};
    struct config *config = config_parse("f", span_of(text), &err);
    ck_assert_msg(config, "%s", err.text);
    return config;
}

static char *dump(const char *text)
{
    struct config *config = parse(text);
    char *printed = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&printed, &size);
    dump_print(out, config);
    ck_assert_int_eq(fclose(out), 0);
    config_free(config);
    return printed;
}

static void assert_same(const char *text, const char *clean)
{
    char *got = dump(text);
    char *expected = dump(clean);
    ck_assert_msg(strcmp(got, expected) == 0, "%.600s\nmeans\n%.900s", text, got);
    free(got);
    free(expected);
}

static void assert_refused(struct span text, const char *expected)
{
    struct error err = {""};
    ck_assert_msg(!config_parse("f", text, &err), "taken, but expected: %s", expected);
    ck_assert_msg(strstr(err.text, expected), "got \"%s\", expected \"%s\"", err.text, expected);
    ck_assert_msg(!strstr(err.text, "hunter2"), "a secret is shown: %s", err.text);
}

START_TEST(defaults_are_filled_in)
{
    struct config *config = parse(CLEAN);
    const struct subscription_config *orders = config_subscription(config, "Orders");
    ck_assert_str_eq(orders->poison_topic, "t_poison_g");
    ck_assert_str_eq(orders->state_topic, "t_poison_g_state");
    ck_assert_str_eq(orders->state_group, "g_state");
    ck_assert(orders->ack_deadline_ms == 3000 && orders->retries == 3 && orders->tags.count == 0);
    ck_assert(orders->after_poison == AFTER_POISON_HOLD_KEY && orders->dedupe_key.kind == KEY_ID);
    ck_assert(config->sidecar.socket_mode == 0600 && config->sidecar.buffer_memory_bytes == 32 << 20);
    ck_assert(config->broker.tls_verify && config->apollo.url.count == 0);
    config_free(config);
    config = parse(
        "[sidecar]\nsocket_group = apps\nhttp = off\n[broker]\nkind = kafka\naddress = a:1\nusername = u\n"
        "password = p\n[subscription s]\ntopic = a.b\ngroup = g\n");
    ck_assert(config->sidecar.socket_mode == 0660 && !config->sidecar.http);
    ck_assert_str_eq(config->broker.sasl_mechanism, "PLAIN");
    ck_assert(config->subscriptions[0].key.kind == KEY_MESSAGE);
    config_free(config);
}
END_TEST

START_TEST(files_as_people_save_them_mean_the_same)
{
    static const char *const forms[] = {
        "\uFEFF[broker]\r\naddress = a:1\r\n\r\n[subscription orders]\r\ntopic = t\r\ngroup = g\r\nkey = "
        "message",
        "[broker]\raddress = a:1\r[subscription orders]\rtopic = t\rgroup = g\rkey = message\r",
        "  [ broker ]\n\taddress=a:1\n  [subscription\torders]\n  topic = t\n    group: "
        "g\n\u3000key\u00A0=\u00A0message\n",
        "[BROKER]\nAddress = a:1\nKind = RocketMQ\n[Subscription orders]\nTOPIC = t\nGroup = g\nKey = "
        "Message\n"
        "After-Poison = HOLD_KEY\n",
        "[broker] # b\naddress = \"a:1\" ; it's \"near\"\n[subscription \"orders\"]\ntopic = 't'\ngroup = "
        "“g”\n"
        "key = message #why\n",
        "; 订单服务\n# \xB6\xA9\xB5\xA5 in GBK\n" CLEAN
        "ack_deadline = 3000 ms ; 三秒\nsql =\nrate_limit = never\n",
        ORDERS "[sidecar]\n" BROKER,
    };
    for (size_t i = 0; i < ARRAY_COUNT(forms); i++)
        assert_same(forms[i], CLEAN);
}
END_TEST

START_TEST(lists_keep_every_word)
{
    assert_same("[broker]\naddress = a:1;b:2 ; [::1]:3 ;c:4 ; the old ones: 5\n" ORDERS,
                "[broker]\naddress = a:1, b:2, [::1]:3, c:4\n" ORDERS);
    assert_same(CLEAN "tags = 已付款，B|C, D # so far\n", CLEAN "tags = 已付款 || B || C || D\n");
    assert_same(CLEAN "tags = A\u3000||\u00A0B\n", CLEAN "tags = A || B\n");
    assert_same(CLEAN "tags = A，\u3000B\n", CLEAN "tags = A || B\n");
    struct config *config = parse(CLEAN "tags = a, b ||\n");
    ck_assert_str_eq(config->subscriptions[0].tags.words[0], "a, b");
    config_free(config);
    config = parse(CLEAN "sql = note = 'a #1 ;' # why\n");
    ck_assert_str_eq(config->subscriptions[0].sql, "note = 'a #1 ;'");
    config_free(config);
}
END_TEST

START_TEST(secrets_are_read_whole_and_never_shown)
{
    static const char *const examples[][2] = {
        {"a#b;c", "a#b;c"},
        {"#a ;b #c", "#a ;b #c"},
        {"a=b:c  # prod", "a=b:c"},
        {"\"a # b\" # prod", "a # b"},
        {"' a'b '", " a'b "},
        {"a$b$${c}", "a$b${c}"},
        {"${MQS_TEST_SECRET}!", "x # ${y}!"},
        {"${MQS_TEST_UNSET:-d}", "d"},
    };
    setenv("MQS_TEST_SECRET", "x # ${y}\n", 1);
    for (size_t i = 0; i < ARRAY_COUNT(examples); i++) {
        char *text = xprintf(BROKER "username = u\npassword = %s\n" ORDERS, examples[i][0]);
        struct config *config = parse(text);
        ck_assert_str_eq(config->broker.password, examples[i][1]);
        config_free(config);
        free(text);
    }
    char *printed = dump(
        BROKER "kind = kafka\nusername = u\npassword = hunter2\nlibrdkafka.Client.Rack = r1\n"
               "librdkafka.ssl.key.password = hunter2\n" ORDERS "[alert a]\nurl = http://h/?k=hunter2#x\n");
    ck_assert(!strstr(printed, "hunter2") && strstr(printed, "librdkafka.client.rack = r1\n"));
    free(printed);
}
END_TEST

START_TEST(a_secret_can_come_from_a_file)
{
    static const char text[] = BROKER "username = u\nPassword_File = secret # mounted\n" ORDERS;
    struct error err;
    unit_enter_folder();
    assert_refused(span_of(text), "f:4: password: cannot read secret");
    ck_assert(file_write("secret", SPAN("p # w\r\n"), &err));
    struct config *config = parse(text);
    ck_assert_str_eq(config->broker.password, "p # w");
    config_free(config);
}
END_TEST

START_TEST(state_dir_is_found_in_a_broken_file)
{
    const char *path = "f";
    unit_enter_folder();
    struct error err = {""};
    ck_assert(
        file_write(path, SPAN("[brokr]\nstate_dir = /no\n[ Sidecar ]\nwhat\nState-Dir = /s # c\n[x"), &err));
    char *state_dir = config_state_dir(path, &err);
    ck_assert_pstr_eq(state_dir, "/s");
    free(state_dir);
    ck_assert(file_write(path, SPAN("[sidecar]\nstate_dir = ${MQS_TEST_UNSET}\n"), &err));
    ck_assert(!config_state_dir(path, &err) && strstr(err.text, ":2: state_dir: the environment variable"));
}
END_TEST

START_TEST(mistakes_name_line_and_cause)
{
    static const char *const examples[][2] = {
        {CLEAN "ack_dedline = 3s",
         "f:7: [subscription] has no setting ack_dedline; did you mean ack_deadline?"},
        {CLEAN "[alert a]\nurl = http://h:80800/", "f:8: url: the URL's host or port is not valid"},
        {CLEAN "ack_deadline = 3", "f:7: ack_deadline = 3: the number needs a unit"},
        {CLEAN "batch = 0", "f:7: batch = 0: that is too low; use 1 to 1024"},
        {CLEAN "order = keys", "f:7: order = keys: use queue, key or none; did you mean key?"},
        {CLEAN "Topic = u", "f:7: topic is given twice; the first is at f:4"},
        {CLEAN "[subscription ORDERS]", "f:7: this section is given twice; the first is at f:3"},
        {CLEAN "[subscripton x]", "did you mean subscription?"},
        {CLEAN "[subscription]", "f:7: the section needs a name"},
        {CLEAN "[subscription x", "f:7: write a heading alone"},
        {CLEAN "[subscription x]", "f:7: [subscription x] needs topic"},
        {CLEAN "socket = /s", "f:7: socket belongs in [sidecar]"},
        {CLEAN "batch = # none", "f:7: batch: the value is empty"},
        {CLEAN "tags = A B", "f:7: tags = A B: write whole tags"},
        {CLEAN "tags = A\u3000B", "write whole tags"},
        {CLEAN "tags = “A” || “B”", "no quotes"},
        {CLEAN "tags = A, ‘B’", "no quotes"},
        {CLEAN "tags = ＊", "wildcards"},
        {CLEAN "tags = ORDER_*", "wildcards"},
        {CLEAN "tags = \"A", "f:7: tags: the value starts with a quote"},
        {CLEAN "tags = \xB6\xA9", "save the file as UTF-8"},
        {CLEAN "tags = A\nsql = a > 1", "f:8: give tags or sql"},
        {CLEAN "start = 17", "f:7: start = 17: use earliest"},
        {CLEAN "ack_deadline_min = 1m", "f:7: ack_deadline_min is above"},
        {CLEAN "poison_topic = t", "f:7: poison_topic = t: t is the topic that [subscription orders] reads"},
        {CLEAN "poison_topic = a.b", "f:7: poison_topic = a.b: rocketmq allows only"},
        {CLEAN "[subscription b]\ntopic = u\ngroup = g\nkey = none", "f:9: group = g clashes"},
        {CLEAN "[subscription b]\ntopic = u\ngroup = h\nkey = none\npoison_topic = t_poison_g",
         "f:11: poison_topic"},
        {CLEAN "[subscription b]\ntopic = u\ngroup = h\nkey = none\norder = key",
         "f:11: order = key needs a key"},
        {CLEAN "[alert a]\nurl = ftp://h/hunter2", "f:8: url: write a URL"},
        {CLEAN "[alert a]\nurl = ${MQS_TEST_UNSET}",
         "f:8: url: the environment variable MQS_TEST_UNSET is not set"},
        {CLEAN "[alert a]\nurl https://h/?k=hunter2", "f:8: expected name = value"},
        {CLEAN "[alert a]\nurl = http://h\nsecret = hunter2", "f:9: secret is only for"},
        {BROKER "password hunter2=\n", "f:3: expected name = value"},
        {BROKER "password = hunter2\n" ORDERS, "f:3: password needs username"},
        {BROKER "password = a\npassword_file = /b\n", "f:4: password is given twice"},
        {BROKER "tls_ca = /ca.pem\n" ORDERS, "f:3: tls_ca has no effect without tls = on"},
        {BROKER "instance_id = x\n" ORDERS, "f:3: instance_id does not apply to kind = rocketmq"},
        {BROKER "kind = kafka\n" ORDERS "broadcast = on", "f:8: broadcast does not apply to kind = kafka"},
        {BROKER "[subscription s]\ntopic = t\ngroup = g\n", "f:3: [subscription s] needs a key"},
        {"[broker]\nnamesrvAddr = a:1\n", "did you mean address?"},
        {"[broker]\naddress = localhost\n", "f:2: address = localhost: write each address as host:port"},
        {"topic = t\n", "f:1: topic comes before any heading"},
        {BROKER, "f: there is no [subscription NAME]"},
        {ORDERS, "f: [broker] needs an address"},
        {"", "f: the file has no settings"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(examples); i++)
        assert_refused(span_of(examples[i][0]), examples[i][1]);
    assert_refused(SPAN("\xFF\xFE[\0b\0"), "f:1: the file is UTF-16");
}
END_TEST

START_TEST(long_text_is_kept_whole_or_refused)
{
    char *text =
        xprintf(BROKER "[subscription %0100d]\ntopic = t\ngroup = g\nkey = none\nsql = %060000d\n", 1, 1);
    struct config *config = parse(text);
    ck_assert_uint_eq(strlen(config->subscriptions[0].name), 100);
    ck_assert_uint_eq(strlen(config->subscriptions[0].sql), 60000);
    config_free(config);
    free(text);
    text = xprintf(CLEAN "sql = %070000d\n", 1);
    assert_refused(span_of(text), "f:7: the line is longer than the limit");
    free(text);
    text = xprintf(BROKER "[subscription s]\ntopic = %0120d\ngroup = g\nkey = none\n", 1);
    assert_refused(span_of(text), "f:3: poison_topic is too long");
    free(text);
}
END_TEST

START_TEST(subscriptions_have_a_limit)
{
    struct word_list parts = {0};
    word_list_add(&parts, SPAN(BROKER));
    for (int i = 0; i <= CONFIG_MAX_SUBSCRIPTIONS; i++)
        ARRAY_PUSH(parts.words, parts.count) =
            xprintf("[subscription s%d]\ntopic = t\ngroup = g%d\nkey = none\n", i, i);
    char *text = word_list_join(&parts, "");
    assert_refused(span_of(text), "than the limit of 256");
    *strrchr(text, '[') = '\0';
    config_free(parse(text));
    free(text);
    word_list_clear(&parts);
}
END_TEST

START_TEST(only_source_settings_make_another_source)
{
    struct config *a = parse(CLEAN);
    struct config *faster = parse(CLEAN "order = key\nbatch = 8\n");
    struct config *filtered = parse(CLEAN "tags = PAID\n");
    ck_assert(config_same_source(a->subscriptions, faster->subscriptions));
    ck_assert(!config_same_source(a->subscriptions, filtered->subscriptions));
    config_free(a);
    config_free(faster);
    config_free(filtered);
}
END_TEST

START_TEST(the_dump_reads_back_the_same)
{
    const char *text = CLEAN "sql = a = ' #'\nstart = 2031-05-04 20:30+08:00\nreplay_window = 2h5m1s\n"
                             "dedupe_key = json:/a~1b\nsideline_tags = a,b ||\nbreaker_ratio = 40%\n";
    char *printed = dump(text);
    ck_assert(strstr(printed, "replay_window = 7501s\n"));
    assert_same(printed, text);
    free(printed);
}
END_TEST

static char *read_project_file(const char *path)
{
    struct error err = {""};
    char *text = file_read(path, 1 << 20, NULL, &err);
    ck_assert_msg(text, "%s", err.text);
    return text;
}

START_TEST(the_sample_shows_true_defaults)
{
    char *sample = read_project_file("conf/sidecar.conf");
    char *opened = xstrdup(sample);
    int settings = 0;
    for (char *line = opened; (line = strstr(line, "\n# ")) && strncmp(line, "\n# [", 4) != 0; line++) {
        if (strncmp(line + 3 + strcspn(line + 3, " \n"), " = ", 3) == 0) {
            line[1] = ' ';
            settings++;
        }
    }
    ck_assert_int_gt(settings, 5);
    assert_same(opened, sample);
    free(opened);
    free(sample);
}
END_TEST

START_TEST(the_reference_page_is_current)
{
    char *page = read_project_file("docs/settings.md");
    char *printed = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&printed, &size);
    reference_print(out);
    ck_assert_int_eq(fclose(out), 0);
    ck_assert_msg(strcmp(page, printed) == 0, "docs/settings.md is stale: run `make docs`");
    free(printed);
    free(page);
}
END_TEST

#define KAFKA "[broker]\nkind = kafka\n"

START_TEST(an_address_may_have_a_scheme_that_agrees_with_tls)
{
    assert_same("[broker]\naddress = http://a:1/ ; HTTP://b:1\n" ORDERS,
                "[broker]\naddress = a:1, b:1\n" ORDERS);
    assert_same(KAFKA "address = PLAINTEXT://a:1,[::1]:2\n" ORDERS, KAFKA "address = a:1,[::1]:2\n" ORDERS);
    assert_same(KAFKA "address = SASL_SSL://a:1\ntls_ca = ca\n" ORDERS,
                KAFKA "address = a:1\ntls = on\ntls_ca = ca\n" ORDERS);
    assert_same(KAFKA "address = ssl://a:1\ntls = on\n" ORDERS, KAFKA "address = a:1\ntls = on\n" ORDERS);
    assert_refused(SPAN(KAFKA "address = SASL_SSL://a:1\ntls = off\n" ORDERS),
                   "f:3: address: the prefix SASL_SSL:// contradicts tls = off");
    assert_refused(SPAN(KAFKA "address = PLAINTEXT://a:1\ntls = on\n" ORDERS),
                   "f:3: address: the prefix PLAINTEXT:// contradicts tls = on");
    assert_refused(SPAN(KAFKA "address = SSL://a:1, PLAINTEXT://b:1\n" ORDERS),
                   "f:3: address: the prefixes SSL:// and PLAINTEXT:// disagree");
    assert_refused(SPAN("[broker]\naddress = PLAINTEXT://a:1\n" ORDERS),
                   "f:2: address: the prefix PLAINTEXT:// is not one of kind = rocketmq");
    assert_refused(SPAN("[broker]\naddress = http://user:secret@a:1\n" ORDERS),
                   "f:2: address: write each address as host:port");
}
END_TEST

UNIT_MAIN("config", an_address_may_have_a_scheme_that_agrees_with_tls, defaults_are_filled_in,
          files_as_people_save_them_mean_the_same, lists_keep_every_word,
          secrets_are_read_whole_and_never_shown, a_secret_can_come_from_a_file,
          state_dir_is_found_in_a_broken_file, mistakes_name_line_and_cause,
          long_text_is_kept_whole_or_refused, subscriptions_have_a_limit,
          only_source_settings_make_another_source, the_dump_reads_back_the_same,
          the_sample_shows_true_defaults, the_reference_page_is_current)
