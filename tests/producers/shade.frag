#version 460
#extension GL_EXT_nonuniform_qualifier : require
layout(location = 0) in Varyings { vec3 place; flat uint material; } given;
layout(location = 0) out mediump vec4 colour;
layout(binding = 2) uniform sampler2D textures[4];
layout(binding = 3) uniform samplerCubeShadow shadow;

mediump vec4 opaque(sampler2D image, vec2 at) {
    mediump vec4 texel = texture(image, at);
    if (texel.a < 0.5) discard;
    return texel;
}

void main() {
    mediump float light = texture(shadow, vec4(given.place, 0.5)) + fwidth(given.place.x);
    colour = opaque(textures[0], given.place.xy) * light + texture(textures[nonuniformEXT(given.material)], given.place.zx);
}
