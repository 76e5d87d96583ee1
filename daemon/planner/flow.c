#include "daemon/planner/flow.h"

#include <stdlib.h>

enum { STEPS_MAX = 20000, PENDING_MAX = 1024, STORES_MAX = 1024, CALL_DEPTH_MAX = 4 };
enum { POINTER_BYTES = 8, PLACE_SAMPLE_BYTES = 256 };

struct store {
    struct address address;
    size_t size;
    struct origins value;
};

struct address address_add(struct address address, int64_t amount)
{
    if (address.offset == OFFSET_UNKNOWN ||
        __builtin_add_overflow(address.offset, amount, &address.offset))
        address.offset = OFFSET_UNKNOWN;
    return address;
}

static bool address_equal(struct address a, struct address b)
{
    return a.area == b.area && a.offset == b.offset;
}

static bool is_stack(struct address address)
{
    return address.area == AREA_STACK || address.area == AREA_ALIGNED_STACK;
}

static struct capture_path path_of(const struct flow *flow, struct address address)
{
    if (address.area == AREA_REGISTERS)
        return (struct capture_path){1, {address.offset}};
    return path_follow(flow->areas[address.area], address.offset);
}

struct origins origins_of_address(struct address address)
{
    struct origins value = {0};
    for (uint8_t i = 0; address.area != AREA_UNKNOWN && i < POINTER_BYTES; i++)
        value.bytes[i] = (struct origin){ORIGIN_ADDRESS, i, address};
    return value;
}

struct address flow_pointer(struct flow *flow, const struct origins *value)
{
    const struct origin *first = value->bytes;
    bool is_copy = first->kind == ORIGIN_COPY;
    for (int i = 0; i < POINTER_BYTES; i++) {
        const struct origin *byte = &value->bytes[i];
        if (byte->kind != first->kind || (!is_copy && byte->number != i) ||
            !address_equal(byte->address, address_add(first->address, is_copy ? i : 0)))
            return (struct address){0};
    }
    if (!is_copy)
        return first->address;
    struct capture_path path = path_of(flow, first->address);
    size_t area = 0;
    while (area < flow->area_count && !path_equal(&flow->areas[area], &path))
        area++;
    if (area == AREAS_MAX)
        return (struct address){0};
    flow->area_count += area == flow->area_count;
    flow->areas[area] = path;
    return (struct address){(uint16_t)area, 0};
}

/* What a byte of memory held at the entry. Nothing lay below the return address then. */
static struct origin origin_at_entry(struct address address)
{
    bool is_known = address.offset != OFFSET_UNKNOWN &&
                    (address.area == AREA_STACK ? address.offset >= ABI_RETURN_ADDRESS_BYTES
                                                : address.area > AREA_ALIGNED_STACK);
    return is_known ? (struct origin){ORIGIN_COPY, 0, address} : (struct origin){0};
}

/* The byte of the earliest or the latest store to `address`, or NULL. */
static const struct origin *stored_find(const struct buffer *stores, struct address address,
                                        bool earliest)
{
    const struct store *all = (const struct store *)stores->data;
    size_t count = stores->size / sizeof *all;
    for (size_t i = 0; i < count; i++) {
        const struct store *store = &all[earliest ? i : count - 1 - i];
        uint64_t within = (uint64_t)((int64_t)address.offset - store->address.offset);
        if (store->address.area == address.area && within < store->size)
            return &store->value.bytes[within];
    }
    return NULL;
}

static struct origin origin_now(const struct flow *flow, struct address address)
{
    const struct origin *stored = stored_find(&flow->stores, address, false);
    return stored ? *stored : origin_at_entry(address);
}

/* Whether a store is the first to save a register. */
static bool saves_register(const struct buffer *stores, const struct origin *stored)
{
    if (stored->kind != ORIGIN_COPY || stored->address.area != AREA_REGISTERS)
        return false;
    for (const struct store *store = (const void *)stores->data;
         (const void *)(store + 1) <= (const void *)stored; store++)
        if (store->value.bytes[0].address.area == AREA_REGISTERS &&
            store->value.bytes[0].address.offset / POINTER_BYTES ==
                stored->address.offset / POINTER_BYTES)
            return false;
    return true;
}

/* Windows' convention saves register arguments above the return address, where others arrive. */
static struct origin origin_first(const struct flow *flow, struct address address)
{
    struct origin before = origin_at_entry(address);
    const struct origin *stored = stored_find(&flow->first_stores, address, true);
    return stored && (before.kind == ORIGIN_UNKNOWN || saves_register(&flow->first_stores, stored))
               ? *stored
               : before;
}

static bool is_watching(const struct flow *flow)
{
    return flow->watched.path.count > 0;
}

/* Whether the area's pointer is one of those that lead to the watched bytes. */
static bool is_on_the_way(const struct flow *flow, struct address address)
{
    const struct capture_path *pointer = &flow->areas[address.area], *watched = &flow->watched.path;
    return !is_stack(address) && pointer->count > 0 && pointer->count < watched->count &&
           memcmp(pointer->offsets, watched->offsets, pointer->count * sizeof(int32_t)) == 0;
}

void flow_note_stack(struct flow *flow, struct address address)
{
    if (!is_stack(address) || flow->state.depth > 0)
        return;
    if (flow->frame_stack.area == AREA_UNKNOWN) {
        flow->frame_stack = flow_pointer(flow, &flow->state.registers[REGISTER_STACK]);
        flow->frame_base = flow_pointer(flow, &flow->state.registers[REGISTER_FRAME]);
    }
    if (address.area == AREA_STACK && (uint32_t)address.offset < sizeof flow->is_argument_used)
        flow->is_argument_used[address.offset] = true;
}

static void access_note(struct flow *flow, struct address address, size_t size, unsigned kind)
{
    flow_note_stack(flow, address);
    if (!is_watching(flow) || is_stack(address))
        return;
    const struct capture_path *pointer = &flow->areas[address.area], *watched = &flow->watched.path;
    if (pointer->count == 0 || path_depth(pointer) > 0)
        flow->seen |= SEEN_OTHER_MEMORY;
    if (!is_on_the_way(flow, address))
        return;
    flow->seen |= SEEN_ARGUMENT_USED | (kind == SEEN_READ ? SEEN_ARGUMENT_READ : 0);
    if (pointer->count + 1 < watched->count)
        return;
    /* To load a bit field takes its neighbours along, which need not have been stored. */
    int64_t from = watched->offsets[pointer->count], end = from + (int64_t)flow->watched.size;
    bool is_meant = flow->watched.size == WATCHED_ANY_READ || size == flow->watched.size ||
                    size > POINTER_BYTES;
    if (address.offset == OFFSET_UNKNOWN
            ? kind == SEEN_READ
            : is_meant && address.offset <= from &&
                  end + (end == from) <= address.offset + (int64_t)size)
        flow->seen |= kind;
}

struct origins flow_load(struct flow *flow, struct address address, size_t size)
{
    struct origins value = {0};
    if (!stored_find(&flow->stores, address, false) || is_stack(address))
        access_note(flow, address, size, SEEN_READ);
    for (size_t i = 0; i < size && i < REGISTER_MAX_BYTES; i++)
        value.bytes[i] = origin_now(flow, address_add(address, (int64_t)i));
    return value;
}

static void store_add(struct buffer *stores, const struct store *store)
{
    if (stores->size < STORES_MAX * sizeof *store)
        buffer_append(stores, store, sizeof *store);
}

void flow_store(struct flow *flow, struct address address, const struct origins *value, size_t size,
                bool is_push)
{
    struct store store = {address, size < REGISTER_MAX_BYTES ? size : REGISTER_MAX_BYTES, *value};
    if (!is_push)
        access_note(flow, address, size, SEEN_WRITTEN);
    if (is_watching(flow) && !is_push && is_on_the_way(flow, flow_pointer(flow, value))) {
        flow->seen |= is_stack(address) ? SEEN_SPILLED : SEEN_PUBLISHED | SEEN_ARGUMENT_USED;
        flow->state.has_published |= !is_stack(address);
    }
    if (address.area == AREA_UNKNOWN || address.offset == OFFSET_UNKNOWN)
        return;
    store_add(&flow->stores, &store);
    if (is_stack(address) && !is_push && flow->state.depth == 0)
        store_add(&flow->first_stores, &store);
}

void flow_note_read(struct flow *flow, const struct origins *value, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        struct address from = value->bytes[i].address;
        if (value->bytes[i].kind != ORIGIN_COPY || from.area != AREA_REGISTERS)
            continue;
        struct abi_seat seat = abi_seat_of(&(struct capture_path){1, {from.offset}});
        uint8_t reach = (uint8_t)(from.offset % POINTER_BYTES + 1);
        if (seat.row == ABI_ROW_GENERAL && reach > flow->bytes_read[seat.number])
            flow->bytes_read[seat.number] = reach;
    }
}

void flow_use(struct flow *flow, const struct origins *value)
{
    if (is_watching(flow) && is_on_the_way(flow, flow_pointer(flow, value)))
        flow->seen |= SEEN_ARGUMENT_USED;
}

/* Leaves a copy of the state, to be followed from `pc` on later. NULL if there are too many. */
static struct flow_state *pending_add(struct flow *flow, Dwarf_Addr pc)
{
    if (flow->pending.size == PENDING_MAX * sizeof flow->state)
        return NULL;
    struct flow_state *copy = (void *)buffer_reserve(&flow->pending, sizeof *copy);
    if (!copy)
        abort();
    flow->pending.size += sizeof *copy;
    *copy = flow->state;
    copy->pc = pc;
    copy->store_count = flow->stores.size / sizeof(struct store);
    return copy;
}

void flow_branch(struct flow *flow, Dwarf_Addr target)
{
    struct flow_state *state = &flow->state;
    /* A loop that makes room on the stack, page by page, goes round an unknown number of times. */
    if (target <= state->stack_moved_at && state->stack_moved_at < state->pc)
        state->registers[REGISTER_STACK] =
            origins_of_address((struct address){AREA_ALIGNED_STACK, 0});
    else
        pending_add(flow, target);
}

/* Code that the compiler could not see may read all that it is given, and all that is published. */
static void unseen_call_note(struct flow *flow)
{
    if (!is_watching(flow))
        return;
    uint32_t arguments = flow->watched.sites
                             ? call_sites_arguments(flow->watched.sites, flow->state.pc)
                             : UINT32_MAX;
    bool is_passed = flow->state.has_published;
    for (unsigned i = 0; i < ABI_GENERALS; i++)
        is_passed |=
            arguments >> abi_general(i) & 1 &&
            is_on_the_way(flow, flow_pointer(flow, &flow->state.registers[abi_general(i)]));
    flow->seen |= SEEN_OTHER_MEMORY | (is_passed ? SEEN_PASSED_ON : 0);
}

bool flow_jump(struct flow *flow, Dwarf_Addr target)
{
    Dwarf_Die function = flow->subject->die;
    bool is_followed = is_watching(flow) ? subject_sees(flow->subject, target)
                                         : !function.addr || dwarf_haspc(&function, target) > 0;
    if (!is_followed)
        unseen_call_note(flow);
    flow->state.pc = target;
    return is_followed;
}

/* Code uses a register after a call only if the call keeps it, so only the result's are lost. */
bool flow_call(struct flow *flow, Dwarf_Addr target)
{
    struct flow_state *state = &flow->state, *callee;
    struct address stack = flow_pointer(flow, &state->registers[REGISTER_STACK]);
    flow_note_stack(flow, stack);
    if (!is_watching(flow) || !subject_sees(flow->subject, target)) {
        unseen_call_note(flow);
    } else if (state->depth < CALL_DEPTH_MAX && (callee = pending_add(flow, target))) {
        callee->caller = state->pc;
        callee->depth++;
        callee->registers[REGISTER_STACK] =
            origins_of_address(address_add(stack, -ABI_RETURN_ADDRESS_BYTES));
    }
    for (unsigned i = 0; i < 4; i++)
        state->registers[abi_result(i / 2, i % 2)] = (struct origins){0};
    return flow->goal == 0;
}

bool flow_return(struct flow *flow)
{
    const struct origins *result = &flow->state.registers[abi_result(0, false)];
    struct address address = flow_pointer(flow, result);
    struct capture_path first = abi_register(abi_general(0));
    flow_use(flow, result);
    flow->returns_first_argument |=
        address.offset == 0 && path_equal(&flow->areas[address.area], &first);
    return false;
}

static bool step(struct flow *flow)
{
    const struct subject *subject = flow->subject;
    uint64_t offset = flow->state.pc - subject->code_address;
    uint64_t key = flow->state.pc ^ flow->state.caller << 32;
    return offset < subject->code_bytes && !id_map_get(&flow->visited, key) &&
           flow->stores.size < STORES_MAX * sizeof(struct store) &&
           id_map_put(&flow->visited, key, flow) &&
           instruction_follow(flow, subject->code + offset, subject->code_bytes - offset);
}

static void state_begin(struct flow *flow)
{
    flow->area_count = AREA_ALIGNED_STACK + 1;
    flow->areas[AREA_STACK] = abi_register(REGISTER_STACK);
    flow->state.pc = flow->subject->body;
    for (unsigned number = 0; number < REGISTER_COUNT; number++) {
        struct capture_path path = abi_register(number);
        struct place whole = place_at(path);
        for (int i = 0; number != abi_result(0, false) && i < (int)whole.pieces[0].size; i++)
            flow->state.registers[number].bytes[i] =
                (struct origin){ORIGIN_COPY, 0, {AREA_REGISTERS, path.offsets[0] + i}};
    }
}

void flow_run(struct flow *flow)
{
    state_begin(flow);
    for (unsigned steps = 0; steps < STEPS_MAX && !(flow->seen & (SEEN_READ | SEEN_PASSED_ON));
         steps++) {
        flow->has_arrived = flow->state.pc == flow->goal;
        if (flow->has_arrived)
            return;
        if (step(flow))
            continue;
        if (flow->pending.size == 0)
            return;
        flow->pending.size -= sizeof flow->state;
        memcpy(&flow->state, flow->pending.data + flow->pending.size, sizeof flow->state);
        flow->stores.size = flow->state.store_count * sizeof(struct store);
    }
}

void flow_release(struct flow *flow)
{
    buffer_release(&flow->stores);
    buffer_release(&flow->first_stores);
    buffer_release(&flow->pending);
    id_map_release(&flow->visited, NULL);
}

/* Each run of bytes that lay side by side becomes a piece. None spans two words of the registers.
 */
static struct place place_of(const struct flow *flow, const struct origin *bytes, size_t count)
{
    struct place place = {0};
    for (size_t first = 0, end = 1; first < count; first = end++) {
        if (bytes[first].kind != ORIGIN_COPY)
            continue;
        struct address next = address_add(bytes[first].address, 1);
        for (; end < count && bytes[end].kind == ORIGIN_COPY &&
               address_equal(bytes[end].address, next) &&
               (next.area != AREA_REGISTERS || next.offset % POINTER_BYTES != 0);
             end++)
            next = address_add(next, 1);
        place_add(&place, first, end - first, path_of(flow, bytes[first].address));
    }
    return place;
}

struct place flow_register_place(const struct flow *flow, unsigned number, uint64_t size)
{
    if (number >= REGISTER_COUNT || !flow->has_arrived)
        return (struct place){0};
    return place_of(flow, flow->state.registers[number].bytes,
                    size < REGISTER_MAX_BYTES ? size : REGISTER_MAX_BYTES);
}

static void memory_sample(const struct flow *flow, struct address address, struct origin *bytes,
                          size_t count)
{
    for (size_t i = 0; i < count; i++)
        bytes[i] = (flow->goal ? origin_now : origin_first)(flow, address_add(address, (int64_t)i));
}

struct place flow_memory_place(const struct flow *flow, struct address address, uint64_t size)
{
    struct origin bytes[PLACE_SAMPLE_BYTES];
    size_t count = size < PLACE_SAMPLE_BYTES ? size : PLACE_SAMPLE_BYTES;
    memory_sample(flow, address, bytes, count);
    struct place place = place_of(flow, bytes, count);
    if (place.count == 1 && place.pieces[0].size == PLACE_SAMPLE_BYTES &&
        address_equal(bytes[0].address, address))
        place.pieces[0].size = size;
    return place;
}

struct address flow_follow(struct flow *flow, struct address address)
{
    struct origins value = {0};
    memory_sample(flow, address, value.bytes, POINTER_BYTES);
    return flow_pointer(flow, &value);
}

struct address flow_base(struct flow *flow, unsigned number)
{
    if (flow->has_arrived && number < REGISTER_COUNT)
        return flow_pointer(flow, &flow->state.registers[number]);
    return number == REGISTER_STACK   ? flow->frame_stack
           : number == REGISTER_FRAME ? flow->frame_base
                                      : (struct address){0};
}
