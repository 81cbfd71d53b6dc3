# `make help` lists the targets.
VERSION := 0.1.0
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
LTO ?= -flto=auto

# Where scripts/setup.sh links the toolchains that are newer than the system's.
export PATH := $(or $(MQ_SIDECAR_CACHE),$(HOME)/.cache/mq-sidecar)/toolchains/bin:$(PATH)

# One build directory per flag set, so that objects never mix.
ifdef FUZZ
BUILD := build/fuzz
CC := clang-22
MODE_FLAGS := -O1 -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
else ifdef SANITIZE
BUILD := build/sanitize
MODE_FLAGS := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
else
BUILD := build
MODE_FLAGS := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection $(LTO)
endif

PACKAGES := libevent_core libevent_extra libevent_openssl openssl libprotobuf-c libcurl jansson inih \
	zlib liblz4 libzstd libxxhash rdkafka sqlite3
INCLUDES := -std=gnu23 -D_GNU_SOURCE -DVERSION='"$(VERSION)"' -Idaemon -Iproto/c -Itests -isystem build/gen \
	$(shell pkg-config --cflags $(PACKAGES) 2>/dev/null)
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat-security \
	-Wno-unused-parameter -Wno-missing-field-initializers $(if $(WERROR),-Werror)
COMPILE = $(CC) $(INCLUDES) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(MODE_FLAGS) -fPIC -fno-semantic-interposition -pthread
LINK = $(CC) $(CFLAGS) $(MODE_FLAGS) -pie -pthread -Wl,-z,relro,-z,now,--as-needed $(LDFLAGS)
LIBS = $(shell pkg-config --libs $(PACKAGES)) -lunistring -lm

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
GENERATED := build/gen/sidecar.pb-c.c build/gen/state.pb-c.c
DAEMON := $(call objects,$(filter-out daemon/main.c,$(sort $(shell find daemon -name '*.c'))) build/gen/state.pb-c.c)
CLIENT := $(call objects,$(wildcard proto/c/src/*.c) build/gen/sidecar.pb-c.c)
ARCHIVES := $(BUILD)/libdaemon.a $(BUILD)/libmqsidecar.a
EXAMPLES := $(patsubst proto/c/examples/%.c,$(BUILD)/examples/%,$(wildcard proto/c/examples/*.c))
UNITS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(call objects,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c))

.PHONY: all help demo test test-slow unit sim chaos soak fuzz fuzzers bench lint format docs install deb clean print-cflags
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/mq-sidecar $(BUILD)/libmqsidecar.a $(EXAMPLES) ## build the daemon, the C library and its examples

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 12

demo: ## play an incident on a real RocketMQ; installs what is missing
	@scripts/setup.sh demo
	@$(MAKE) -s -j$$(nproc) all
	@scripts/demo

test: ## linters, unit tests, simulator and end-to-end tests; installs what is missing
	scripts/setup.sh test
	scripts/test.sh

test-slow: ## the end-to-end tests that take minutes each
	scripts/setup.sh test
	scripts/test.sh --slow

unit: $(if $(ONLY),$(BUILD)/unit/test_$(ONLY),$(UNITS)) ## unit tests; ONLY=name picks one suite
	@for suite in $^; do $$suite || exit 1; done

sim: $(BUILD)/simulator ## the seeded simulator; SEEDS=100000, or SEED=n to replay one
	$< $(if $(SEED),--seed $(SEED)) $(if $(SEEDS),--seeds $(SEEDS))

chaos: all ## real faults on real brokers, under load
	tests/chaos/run

soak: all ## thirty minutes of churn, watching memory and descriptors
	tests/chaos/run --soak

fuzzers: $(FUZZERS)

fuzz: ## fuzz every parser; SECONDS=600 each
	scripts/setup.sh fuzz
	$(MAKE) FUZZ=1 fuzzers
	tests/fuzz/run $(or $(SECONDS),600)

bench: all ## measure against the Java clients; ONLY="a b" picks scenarios
	tests/bench/run $(ONLY)

lint: $(GENERATED) ## linters and format checks
	scripts/lint.sh

format: ## reformat all code
	scripts/lint.sh --fix

docs: $(BUILD)/mq-sidecar ## write the settings reference again
	$< settings --markdown > docs/settings.md

install: all ## install under PREFIX, inside DESTDIR
	VERSION=$(VERSION) scripts/install.sh "$(DESTDIR)" "$(PREFIX)"

deb: all ## build a Debian package in build/
	VERSION=$(VERSION) scripts/deb.sh

clean: ## remove build/
	rm -rf build

print-cflags: $(GENERATED)
	@echo $(INCLUDES)

vpath %.proto proto daemon/core
build/gen/%.pb-c.c: %.proto
	@mkdir -p $(@D)
	protoc --c_out=$(@D) -I$(<D) $<

# Changes when the flags do, so that everything is then rebuilt.
$(BUILD)/flags: FORCE
	@mkdir -p $(@D); echo '$(subst ',,$(filter-out -Werror,$(COMPILE)) $(LINK))' >$@.$$$$; \
		cmp -s $@.$$$$ $@ && rm $@.$$$$ || mv $@.$$$$ $@
.PHONY: FORCE

# A file, so that `sudo make install` after `make` needs no compiler.
$(BUILD)/compiler-checked: $(BUILD)/flags
	@printf '#if __GNUC__ < 16 && __clang_major__ < 22\n#error\n#endif\n' | $(CC) -E - >/dev/null 2>&1 || { \
		echo "mq-sidecar needs GCC 16 or clang 22, but CC=$(CC) is: $$($(CC) --version 2>&1 | head -n 1)"; \
		echo "Run scripts/setup.sh build to install GCC 16, or set CC."; exit 1; } >&2
	@touch $@

$(BUILD)/obj/%.o: %.c $(BUILD)/flags | $(BUILD)/compiler-checked $(GENERATED)
	@mkdir -p $(@D); echo "  CC $<"
	@$(COMPILE) -MD -MP -c $< -o $@

# Users link the client library with any compiler, and .incbin hides its symbols from link-time optimisation.
$(CLIENT) $(call objects,daemon/ops/page.c): private COMPILE += -fno-lto

# The status page is built into the binary.
$(call objects,daemon/ops/page.c): $(wildcard daemon/ops/page/*)

$(BUILD)/libdaemon.a: $(DAEMON)
$(BUILD)/libmqsidecar.a: $(CLIENT)
$(BUILD)/libunit.a: $(UNIT_SUPPORT)
$(BUILD)/%.a:
	@rm -f $@; $(AR) qcs $@ $^

$(BUILD)/mq-sidecar: $(call objects,daemon/main.c) $(DAEMON) $(BUILD)/libmqsidecar.a
	@echo "  LINK $@"; $(LINK) $^ $(LIBS) -o $@

$(BUILD)/examples/%: $(BUILD)/obj/proto/c/examples/%.o $(BUILD)/libmqsidecar.a
	@mkdir -p $(@D); $(LINK) $^ $(LIBS) -o $@

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/libunit.a $(ARCHIVES)
	@mkdir -p $(@D); $(LINK) $^ $(LIBS) $(shell pkg-config --libs check) -o $@

$(BUILD)/simulator: $(call objects,$(wildcard tests/sim/*.c)) $(ARCHIVES)
	@$(LINK) $^ $(LIBS) -o $@

$(BUILD)/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(ARCHIVES)
	@$(LINK) -fsanitize=fuzzer $^ $(LIBS) -o $@

# Any other one-file program that a test needs: tests/a/b.c becomes build/tests/a/b.
$(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(ARCHIVES)
	@mkdir -p $(@D); $(LINK) $^ $(LIBS) -o $@

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
