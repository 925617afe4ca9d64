#version 460
// Control flow, calls and composites, which each producer and pass shapes in its own way. `mod.rs` computes the same.
layout(local_size_x = 64) in;
layout(binding = 0) buffer Out { uint words[]; };
layout(constant_id = 0) const uint ROUNDS = 6;

struct State { uint sum; uvec2 pair; uint ring[4]; };
const uint PRIMES[8] = uint[](2, 3, 5, 7, 11, 13, 17, 19);
shared uint exchanged[64];

bool advance(inout State state, uint step, out uint spare) {
    spare = step * 3;
    switch ((state.sum + step) % 5) {
    case 0: state.pair = state.pair.yx + step;
    case 1: state.sum += state.pair.x; break;
    case 2: return false;
    default: state.ring[step % 4] ^= state.sum;
    case 4: state.sum = state.sum * 3 + 1;
    }
    return state.sum % 7 != 0 || step < 2;
}

void main() {
    uint x = gl_LocalInvocationID.x;
    State state = State(x, uvec2(1, 2), uint[](0, 0, 0, 0));
    for (uint step = 0; step < ROUNDS; step++) {
        uint spare;
        if (!advance(state, step, spare)) continue;
        do { state.sum += PRIMES[(x + spare) % 8]; } while (++spare % 4 != 0);
        if (state.sum > 900) break;
    }
    exchanged[x] = state.sum;
    barrier();
    words[x] = exchanged[63 - x] + state.ring[x % 4];
}
