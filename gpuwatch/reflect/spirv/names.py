"""The numbers of the SPIR-V specification that reflection and editing need."""

from enum import IntEnum


class Op(IntEnum):
    SOURCE = 3
    NAME = 5
    MEMBER_NAME = 6
    STRING = 7
    LINE = 8
    EXTENSION = 10
    EXT_INST_IMPORT = 11
    EXT_INST = 12
    ENTRY_POINT = 15
    EXECUTION_MODE = 16
    CAPABILITY = 17
    TYPE_VOID = 19
    TYPE_BOOL = 20
    TYPE_INT = 21
    TYPE_FLOAT = 22
    TYPE_VECTOR = 23
    TYPE_MATRIX = 24
    TYPE_IMAGE = 25
    TYPE_SAMPLER = 26
    TYPE_SAMPLED_IMAGE = 27
    TYPE_ARRAY = 28
    TYPE_RUNTIME_ARRAY = 29
    TYPE_STRUCT = 30
    TYPE_POINTER = 32
    TYPE_FUNCTION = 33
    TYPE_FORWARD_POINTER = 39
    CONSTANT_TRUE = 41
    CONSTANT_FALSE = 42
    CONSTANT = 43
    CONSTANT_COMPOSITE = 44
    CONSTANT_NULL = 46
    SPEC_CONSTANT_TRUE = 48
    SPEC_CONSTANT_FALSE = 49
    SPEC_CONSTANT = 50
    SPEC_CONSTANT_COMPOSITE = 51
    SPEC_CONSTANT_OP = 52
    FUNCTION = 54
    FUNCTION_PARAMETER = 55
    FUNCTION_END = 56
    FUNCTION_CALL = 57
    VARIABLE = 59
    LOAD = 61
    STORE = 62
    COPY_MEMORY = 63
    ACCESS_CHAIN = 65
    IN_BOUNDS_ACCESS_CHAIN = 66
    ARRAY_LENGTH = 68
    DECORATE = 71
    MEMBER_DECORATE = 72
    GROUP_DECORATE = 74
    GROUP_MEMBER_DECORATE = 75
    VECTOR_SHUFFLE = 79
    COMPOSITE_CONSTRUCT = 80
    COMPOSITE_EXTRACT = 81
    COPY_OBJECT = 83
    CONVERT_U_TO_F = 112
    U_CONVERT = 113
    S_CONVERT = 114
    F_CONVERT = 115
    BITCAST = 124
    I_ADD = 128
    I_SUB = 130
    I_MUL = 132
    F_MUL = 133
    U_DIV = 134
    U_MOD = 137
    F_MOD = 141
    VECTOR_TIMES_SCALAR = 142
    LOGICAL_OR = 166
    LOGICAL_AND = 167
    LOGICAL_NOT = 168
    SELECT = 169
    I_EQUAL = 170
    I_NOT_EQUAL = 171
    U_LESS_THAN = 176
    SHIFT_RIGHT_LOGICAL = 194
    SHIFT_LEFT_LOGICAL = 196
    BITWISE_OR = 197
    BITWISE_XOR = 198
    BITWISE_AND = 199
    CONTROL_BARRIER = 224
    MEMORY_BARRIER = 225
    ATOMIC_LOAD = 227
    ATOMIC_STORE = 228
    ATOMIC_EXCHANGE = 229
    ATOMIC_I_ADD = 234
    ATOMIC_I_SUB = 235
    ATOMIC_OR = 241
    ATOMIC_XOR = 242
    PHI = 245
    LOOP_MERGE = 246
    SELECTION_MERGE = 247
    LABEL = 248
    BRANCH = 249
    BRANCH_CONDITIONAL = 250
    SWITCH = 251
    RETURN = 253
    RETURN_VALUE = 254
    NO_LINE = 317
    EXECUTION_MODE_ID = 331
    GROUP_NON_UNIFORM_U_MAX = 357


class Decoration(IntEnum):
    SPEC_ID = 1
    BLOCK = 2
    BUFFER_BLOCK = 3
    ROW_MAJOR = 4
    ARRAY_STRIDE = 6
    MATRIX_STRIDE = 7
    BUILT_IN = 11
    VOLATILE = 21
    COHERENT = 23
    NON_WRITABLE = 24
    NON_READABLE = 25
    BINDING = 33
    DESCRIPTOR_SET = 34
    OFFSET = 35


class Storage(IntEnum):
    UNIFORM_CONSTANT = 0
    INPUT = 1
    UNIFORM = 2
    WORKGROUP = 4
    PRIVATE = 6
    FUNCTION = 7
    PUSH_CONSTANT = 9
    STORAGE_BUFFER = 12
    PHYSICAL_STORAGE_BUFFER = 5349


MODEL_COMPUTE = 5
MODE_LOCAL_SIZE = 17
MODE_LOCAL_SIZE_ID = 38
BUILT_IN_WORKGROUP_SIZE = 25
LOOP_DONT_UNROLL = 2
ATOMICS = (*range(227, 243), 318, 5614, 5615, 6035)

# The instructions that come before a module's types.
PREAMBLE = {
    *(10, 11, 14, 15, 16, 17, 331),  # Capabilities, extensions, the memory model, entry points and modes.
    *(2, 3, 4, 5, 6, 7, 330),  # Sources, names and strings.
    *(71, 72, 73, 74, 75, 332, 5632, 5633),  # Decorations.
}

_CAPABILITIES = {
    "fp16": (9,),
    "fp64": (10,),
    "int64": (11,),
    "int64_atomics": (12,),
    "int16": (22,),
    "int8": (39,),
    "subgroups": (*range(61, 69), 4423, 4431),
    "storage16": (4433, 4434, 4435),
    "storage8": (4448, 4449, 4450),
    "float_atomics": (5612, 5613, 5616, 6033, 6034, 6095),
    "device_addresses": (5347,),
}
FEATURE_OF_CAPABILITY = {number: feature for feature, numbers in _CAPABILITIES.items() for number in numbers}

# The instructions of GLSL.std.450, numbered from 1.
_GLSL_FUNCTIONS = """
    round roundeven trunc fabs sabs fsign ssign floor ceil fract radians degrees sin cos tan asin acos atan
    sinh cosh tanh asinh acosh atanh atan2 pow exp log exp2 log2 sqrt inversesqrt determinant matrixinverse
    modf modfstruct fmin umin smin fmax umax smax fclamp uclamp sclamp fmix imix step smoothstep fma frexp
    frexpstruct ldexp packsnorm4x8 packunorm4x8 packsnorm2x16 packunorm2x16 packhalf2x16 packdouble2x32
    unpacksnorm2x16 unpackunorm2x16 unpackhalf2x16 unpacksnorm4x8 unpackunorm4x8 unpackdouble2x32 length
    distance cross normalize faceforward reflect refract findilsb findsmsb findumsb interpolateatcentroid
    interpolateatsample interpolateatoffset nmin nmax nclamp
"""
GLSL_FUNCTIONS = dict(enumerate(_GLSL_FUNCTIONS.split(), 1))
