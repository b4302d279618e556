#version 450
// Only one of the results comes from the image.
layout(binding = 0) uniform sampler2D src;
layout(binding = 1) readonly buffer X { float x[]; };
layout(binding = 2) buffer Sampled { vec4 sampled[]; };
layout(binding = 3) buffer Scaled { float scaled[]; };
layout(push_constant) uniform P { float gain; };

void main() {
    uint i = gl_GlobalInvocationID.y * gl_NumWorkGroups.x + gl_GlobalInvocationID.x;
    sampled[i] = textureLod(src, (vec2(gl_GlobalInvocationID) + 0.5) / vec2(gl_NumWorkGroups), 0.0);
    scaled[i] = gain * x[i];
}
