#include "cli/poison/petition.h"

#include "base/host.h"
#include "base/memory.h"

#include <pwd.h>
#include <unistd.h>

enum { PAGE_RECORDS = 2000, PAGE_BYTES = 384 << 10 };

/* The page being filled for one queue. */
struct draft {
    const char *scope;
    State__Record *records;
    size_t count, bytes;
};

struct petition {
    struct outbox outbox;
    char *writer;
    struct draft drafts[];
};

static char *who_am_i(void)
{
    char host[HOST_NAME_BYTES];
    host_name(host);
    const struct passwd *account = getpwuid(getuid());
    const char *user = getuid() == 0 ? getenv("SUDO_USER") : NULL;
    user = !user && account ? account->pw_name : user;
    return user ? xprintf("%s@%s", user, host) : xprintf("uid-%u@%s", getuid(), host);
}

struct petition *petition_new(const struct survey *survey)
{
    struct petition *petition = xcalloc(1, sizeof *petition + survey->queues.count * sizeof(struct draft));
    petition->outbox =
        (struct outbox){survey->remote, survey->remote->subscription->state_topic, &survey->queues};
    petition->writer = who_am_i();
    return petition;
}

void petition_free(struct petition *petition)
{
    if (!petition)
        return;
    for (size_t i = 0; i < petition->outbox.queues->count; i++)
        free(petition->drafts[i].records);
    outbox_clear(&petition->outbox);
    free(petition->writer);
    free(petition);
}

static void seal(struct petition *petition, size_t queue)
{
    struct draft *draft = &petition->drafts[queue];
    if (!draft->count)
        return;
    State__Record *records[PAGE_RECORDS];
    for (size_t i = 0; i < draft->count; i++)
        records[i] = &draft->records[i];
    State__Page page = STATE__PAGE__INIT;
    page.scope = (char *)draft->scope;
    page.writer = petition->writer;
    page.unix_ms = clock_system_unix_ms();
    page.records = records;
    page.n_records = draft->count;
    outbox_add(&petition->outbox, queue, page_encode(&page));
    free(draft->records);
    *draft = (struct draft){0};
}

void petition_add(struct petition *petition, size_t queue, const char *scope, const State__Record *record)
{
    struct draft *draft = &petition->drafts[queue];
    if (draft->count == PAGE_RECORDS || draft->bytes >= PAGE_BYTES || (draft->count && draft->scope != scope))
        seal(petition, queue);
    draft->scope = scope;
    draft->bytes += state__record__get_packed_size(record);
    ARRAY_PUSH(draft->records, draft->count) = *record;
}

void petition_ask(struct petition *petition, const struct book *book, const struct entry *entry,
                  State__Record__Kind kind, int64_t copy_offset)
{
    struct span note = span_of(call_option(petition->outbox.remote->call, "note"));
    State__Record record;
    record_init(&record, kind, entry);
    record.detail = (ProtobufCBinaryData){note.size, (uint8_t *)note.data};
    record.copy = copy_offset + 1;
    petition_add(petition, book->queue, book->scope, &record);
}

bool petition_send(struct petition *petition)
{
    for (size_t i = 0; i < petition->outbox.queues->count; i++)
        seal(petition, i);
    bool ok = outbox_write(&petition->outbox);
    outbox_clear(&petition->outbox);
    return ok;
}

bool petition_check_note(const struct call *call)
{
    if (span_of(call_option(call, "note")).size <= PETITION_NOTE_BYTES)
        return true;
    call_misuse(call, "--note is longer than %d bytes", PETITION_NOTE_BYTES);
    return false;
}

void petition_warn_if_unheard(struct remote *remote)
{
    struct member_list members;
    if (remote_members(remote, &members) && !members.sidecars)
        call_note(
            remote->call,
            "no sidecar is running in group %s. The request is stored, and the next one to have an app will "
            "act on it",
            remote->subscription->group);
    member_list_clear(&members);
}
