// Kernels that check themselves, for outside.rs. `n[k]` is k, which hides a number from the optimiser.

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

typedef struct { char tag; float3 position; long count; } Record;
typedef struct __attribute__((packed)) { char tag; int value; short rest; } Packed;
typedef struct Link { struct Link *next; int *value; } Link;

#define CHECK(condition) if (!(condition)) verdict = __LINE__
#define TEST(name) \
    kernel void name(global int *verdicts, constant int *n, global char *restrict room, local int *shared, Record record) { \
        int verdict = -1, i = get_global_id(0) - get_global_offset(0), l = get_local_id(0);
#define END verdicts[i] = verdict; }

constant short SQUARES[] = {0, 1, 4, 9, 16, 25};
constant char *constant NAMES[] = {"zero", "one", "two"};
global int total = 1000;
global int *global indirect = &total;
global int zeros[1 << 19];

TEST(ids)
    CHECK(get_global_id(0) == (1ul << 33) + get_group_id(0) * 96 + l);
    CHECK(get_global_size(0) == 192 && get_num_groups(0) == 2 && get_work_dim() == 1);
    CHECK(get_local_size(n[i % 5]) == (i % 5 ? 1 : 96) && get_enqueued_local_size(0) == 96);
    CHECK(get_global_linear_id() == i && get_local_linear_id() == l);
    CHECK(get_sub_group_id() * get_max_sub_group_size() + get_sub_group_local_id() == l);
    CHECK(sub_group_reduce_add(1) == get_sub_group_size());
END

__attribute__((noinline)) Record bumped(Record copy, int by) {
    copy.count += by;
    copy.position.z *= 2;
    return copy;
}

TEST(structs)
    Record other = bumped(record, i);
    CHECK(record.tag == 7 && record.count == 9 && record.position.z == 3);
    CHECK(other.tag == 7 && other.count == 9 + i && other.position.z == 6);
    global Packed *packed = (global Packed *)room;
    packed[i] = (Packed){1, i * 0x10101, -2};
    CHECK(room[7 * i + n[2]] == (char)i && packed[i * n[1]].rest == -2);
    local Packed nearby[96];
    nearby[l] = packed[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    CHECK(nearby[95 - l].value == (i - l + 95 - l) * 0x10101);
END

__attribute__((noinline)) void add(int *cell, int amount) { *cell += amount; }

TEST(generic_pointers)
    int own[3] = {1, 2, 3}, alone = 4;
    global int *far = (global int *)room + i;
    *far = 5, shared[l] = 6;
    int *cells[] = {&own[n[1]], &alone, far, &shared[l]};
    int *chosen = cells[i % 4];
    add(chosen, 10);
    CHECK(own[1] + alone + *far + shared[l] == 27 && *chosen == (i % 4 ? i % 4 + 13 : 12));
    CHECK((to_private(chosen) != 0) == (i % 4 < 2));
    CHECK((to_global(chosen) != 0) == (i % 4 == 2) && (to_local(chosen) != 0) == (i % 4 == 3));
    CHECK(&own[n[2]] - own == 2 && (size_t)&own[n[2]] - (size_t)own == 8);
    Link last = {0, far}, first = {&last, own};
    int sum = 0;
    for (Link *link = n[i % 2] ? &first : &last; link; link = link->next) sum += *link->value;
    CHECK(sum == *far + i % 2);
END

TEST(program_scope)
    CHECK(SQUARES[i % 6] == (i % 6) * (i % 6) && NAMES[i % 3][1] == "enw"[i % 3]);
    int before = atomic_inc(indirect);
    CHECK(before >= 1000 && before < 1192 && zeros[i << 11] == 0);
END

TEST(jumps)
    int count = n[i % 11], steps = 0;
    if (i & 1) goto odd;
even:
    steps += 1;
    if (count-- <= 0) goto done;
odd:
    steps += 100;
    if (count-- > 0) goto even;
done:;
    int visits = i % 11 + 1, longer = (visits + 1) / 2, shorter = visits / 2;
    CHECK(steps == (i & 1 ? 100 * longer + shorter : longer + 100 * shorter));

    int left = n[i % 13 + 1], rounds = (left + 3) / 4, copied = 0;
    switch (left % 4) {
        case 0: do { copied += n[1];
        case 3: copied += n[1];
        case 2: copied += n[1];
        case 1: copied += n[1]; } while (--rounds > 0);
    }
    CHECK(copied == left);
    // All must have left their loops before any passes the barrier.
    shared[l] = copied;
    barrier(CLK_LOCAL_MEM_FENCE);
    CHECK(shared[l ^ 1] == (i ^ 1) % 13 + 1);
END

TEST(arrays)
    uchar small[13] = {0};
    int large[300] = {0};
    for (int k = 0; k < n[13]; k++) small[k] = k + i, large[k * 20] = small[k / 2];
    CHECK(small[i % 13] == (uchar)(i % 13 + i) && large[n[240]] == (uchar)(6 + i) && large[n[241]] == 0);
    union { float real; ushort halves[2]; } parts = {.real = n[1]};
    CHECK(parts.halves[n[1]] == 0x3f80);
END

TEST(vectors)
    int16 all16 = vload16(i % 8, n);
    float8 halved = convert_float8(all16.odd) / 2;
    CHECK(all16.sf == i % 8 * 16 + 15 && halved.s1 == i % 8 * 8 + 1.5f);
    CHECK(all(convert_int8_rtp(halved) * 2 == all16.odd + 1) && !any(isnan(halved)));
    uchar16 bytes = convert_uchar16_sat(all16 * 40 - 50);
    CHECK(as_uint4(bytes).x == (i % 8 ? ~0u : 0x461e0000));
    half3 small = convert_half3(halved.s012) + (half3)(1, 2, 3);
    vstore_half3(convert_float3(small), i, (global half *)room);
    CHECK(vload_half(3 * i + n[2], (global half *)room) == i % 8 * 8 + 5.5f);
    CHECK(shuffle(all16, (uint2)(n[3], 17)).x == all16.s3 && max(all16, 5).s0 == max(all16.s0, 5));
END

TEST(maths)
    float x = n[i] * 0.37f + 0.1f, whole, cosine, sine = sincos(x, &cosine);
    CHECK(fabs(sine * sine + cosine * cosine - 1) < 1e-6f && fabs(log(exp(x)) - x) < 1e-5f);
    CHECK(modf(x, &whole) + whole == x && fmod(x, 1) == x - whole && pown((float)n[3], 4) == 81);
    double y = x;
    CHECK(fabs(pow(cbrt(y), 3) / y - 1) < 1e-14 && sqrt(y * y) == y);
    CHECK(mul_hi(1ul << 40, (ulong)i << 30) == i << 6 && clz(n[1]) == 31 && (1000000000000L + i) / n[1000] == 1000000000);
END

TEST(groups)
    CHECK(work_group_reduce_add(l) == 95 * 48 && work_group_scan_exclusive_add(2) == 2 * l);
    CHECK(work_group_broadcast(l * 1.5f, 70) == 105 && work_group_any(l == 80) && !work_group_all(l != 80));
    CHECK(sub_group_broadcast(l, 1) == l - get_sub_group_local_id() + 1);
    global int *own = (global int *)room + get_group_id(0) * 192;
    own[2 * l] = l * l;
    barrier(CLK_GLOBAL_MEM_FENCE);
    event_t event = async_work_group_strided_copy(shared, own, 96, 2, 0);
    wait_group_events(1, &event);
    CHECK(shared[95 - l] == (95 - l) * (95 - l));
END

TEST(atomics)
    local atomic_int sum;
    local atomic_flag flag;
    if (l == 0) atomic_init(&sum, 0), atomic_flag_clear(&flag);
    barrier(CLK_LOCAL_MEM_FENCE);
    int seen = atomic_load(&sum);
    while (!atomic_compare_exchange_weak(&sum, &seen, seen + l));
    if (!atomic_flag_test_and_set(&flag)) atomic_fetch_add_explicit(&sum, 1, memory_order_relaxed, memory_scope_work_group);
    barrier(CLK_LOCAL_MEM_FENCE);
    CHECK(atomic_load(&sum) == 95 * 48 + 1);
END
