#pragma once

namespace ragproof {

// What this machine can do at best, on all threads. Products are multiply-accumulates a second.
struct Peaks {
  double float_products, int8_products;
  // The usual int8 sequence, which widens every product to 32 bits. With VNNI it is the same as the one above.
  double widened_int8_products;
  double bytes_read;
};

Peaks MeasurePeaks();

}  // namespace ragproof
