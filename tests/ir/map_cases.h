// The test of each row of the table of maps. The reference is held to these values, and the row's
// range and its CUDA forms are then held to the reference, with these parameters.
#pragma once

#include <array>
#include <limits>
#include <string_view>
#include <vector>

namespace kgen::ir {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

inline constexpr std::array<double, 3> kCaseX = {-1.5, 0.25, 7};
inline constexpr double kCaseY = 0.75;

struct MapCase {
  std::string_view name;
  std::vector<double> parameters;
  std::array<double, 3> expected;  // from PyTorch in float64, to ten digits
};

inline const std::vector<MapCase> kMapCases = {
    {"add", {}, {-0.75, 1, 7.75}},
    {"sub", {}, {-2.25, -0.5, 6.25}},
    {"mul", {}, {-1.125, 0.1875, 5.25}},
    {"div", {}, {-2, 0.3333333333, 9.333333333}},
    {"minimum", {}, {-1.5, 0.25, 0.75}},
    {"maximum", {}, {0.75, 0.75, 7}},
    {"identity", {}, {-1.5, 0.25, 7}},
    {"neg", {}, {1.5, -0.25, -7}},
    {"abs", {}, {1.5, 0.25, 7}},
    {"reciprocal", {}, {-0.6666666667, 4, 0.1428571429}},
    {"exp", {}, {0.2231301601, 1.284025417, 1096.633158}},
    {"log", {}, {kNan, -1.386294361, 1.945910149}},
    {"sqrt", {}, {kNan, 0.5, 2.645751311}},
    {"rsqrt", {}, {kNan, 2, 0.377964473}},
    {"sigmoid", {}, {0.1824255238, 0.5621765009, 0.9990889488}},
    {"tanh", {}, {-0.9051482536, 0.2449186624, 0.9999983369}},
    {"pow", {1}, {-1.5, 0.25, 7}},
    {"pow", {2}, {2.25, 0.0625, 49}},
    {"pow", {3}, {-3.375, 0.015625, 343}},
    {"pow", {0.5}, {kNan, 0.5, 2.645751311}},
    {"pow", {-0.5}, {kNan, 2, 0.377964473}},
    {"pow", {-1}, {-0.6666666667, 4, 0.1428571429}},
    {"pow", {-2}, {0.4444444444, 16, 0.02040816327}},
    {"pow", {1.7}, {kNan, 0.09473228541, 27.33170144}},
    {"relu", {}, {0, 0.25, 7}},
    {"relu6", {}, {0, 0.25, 6}},
    {"hardsigmoid", {}, {0.25, 0.5416666667, 1}},
    {"hardswish", {}, {-0.375, 0.1354166667, 7}},
    {"silu", {}, {-0.2736382857, 0.1405441252, 6.993622642}},
    {"mish", {}, {-0.2980997422, 0.1695724097, 6.99998838}},
    {"hardtanh", {-1, 2}, {-1, 0.25, 2}},
    {"clamp", {0, kInf}, {0, 0.25, 7}},
    {"clamp", {-kInf, 0.5}, {-1.5, 0.25, 0.5}},
    {"clamp", {1, -1}, {-1, -1, -1}},
    {"leaky_relu", {0.01}, {-0.015, 0.25, 7}},
    {"leaky_relu", {0}, {0, 0.25, 7}},
    {"leaky_relu", {2.5}, {-3.75, 0.25, 7}},
    {"elu", {0.7}, {-0.5438088879, 0.25, 7}},
    {"gelu", {0}, {-0.1002108019, 0.1496765814, 7}},
    {"gelu", {1}, {-0.100428423, 0.1496753507, 7}},
    {"softplus", {1, 20}, {0.201413278, 0.8259394199, 7.000911466}},
    {"softplus", {2, 1}, {0.02429367579, 0.4870384921, 7}},
    {"softplus", {-0.5, 200}, {-2.273742012, -1.265198071, -0.05950083655}},
    {"selu", {}, {-1.365814353, 0.2626752468, 7.354906911}},
    {"erf", {}, {-0.9661051465, 0.2763263902, 1}},
    {"sin", {}, {-0.9974949866, 0.2474039593, 0.6569865987}},
    {"cos", {}, {0.07073720167, 0.9689124217, 0.7539022543}},
    {"eq", {}, {0, 0, 0}},
    {"ne", {}, {1, 1, 1}},
    {"lt", {}, {1, 1, 0}},
    {"le", {}, {1, 1, 0}},
    {"gt", {}, {0, 0, 1}},
    {"ge", {}, {0, 0, 1}},
    {"logical_and", {}, {1, 1, 1}},
    {"logical_or", {}, {1, 1, 1}},
    {"logical_not", {}, {0, 0, 0}},
    {"masked_fill", {-2}, {-2, -2, -2}},
    {"where", {-2}, {-1.5, 0.25, 7}},
    {"prelu", {}, {-1.125, 0.25, 7}},
    {"log1p", {}, {kNan, 0.2231435513, 2.079441542}},
    {"trunc", {}, {-1, 0, 7}},
    {"nearest_pixel", {0.75}, {-1, 0, 5}},
};

}  // namespace kgen::ir
