// Whole messages over a socket, between kgen and its worker process.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace kgen::tuner {

using Bytes = std::vector<uint8_t>;

class Channel {
 public:
  explicit Channel(int socket) : socket_(socket) {}  // takes ownership
  ~Channel();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  // If the other side has gone this does nothing, and `receive` tells.
  void send(const Bytes& message) const;
  // Whether a message, or the end of the channel, comes within the time.
  bool wait(double seconds) const;
  // Nothing if the other side has gone.
  std::optional<Bytes> receive() const;

 private:
  void write(const void* data, size_t size) const;
  bool read(void* data, size_t size) const;

  int socket_;
};

}  // namespace kgen::tuner
