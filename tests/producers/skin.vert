#version 460
layout(location = 0) in vec4 position;
layout(location = 1) in uvec4 joints;
layout(location = 0) out Varyings { vec3 place; flat uint material; } result;
layout(binding = 1, row_major) uniform Bones { mat4 bones[16]; };
layout(push_constant) uniform Camera { mat4 view; vec4 plane; };

void main() {
    mat4 skin = mat4(0);
    for (int i = 0; i < 4; i++) skin += bones[joints[i]];
    gl_Position = view * skin * position;
    gl_ClipDistance[0] = dot(plane, gl_Position);
    result.place = inverse(mat3(skin)) * position.xyz;
    result.material = gl_InstanceIndex;
}
