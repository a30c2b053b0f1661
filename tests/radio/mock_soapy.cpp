// A SoapySDR module with no hardware behind it: a tone at an eighth of the sample rate, 20 dB over
// the noise, in short reads with time-outs between. `fault=` picks a way to misbehave.
#include <SoapySDR/Device.hpp>
#include <SoapySDR/Registry.hpp>
#include <chrono>
#include <complex>
#include <cstdio>
#include <random>
#include <thread>

using Sample = std::complex<float>;

class Mock : public SoapySDR::Device {
    std::string fault, sentPath, antenna = "RX1";
    double rate = 0, carrier = 0, gain = 0;
    bool agc = true, active = false;
    long reads = 0, index = 0;
    std::mt19937 random{1};
    std::normal_distribution<float> noise{0, 0.01f / std::sqrt(2.0f)};

public:
    Mock(SoapySDR::Kwargs args) : fault(args["fault"]), sentPath(args["sent"]) {}
    std::string getHardwareKey() const override { return "mock"; }
    size_t getNumChannels(int) const override { return 1; }
    std::vector<std::string> getStreamFormats(int, size_t) const override { return {"CF32"}; }
    std::vector<std::string> listAntennas(int, size_t) const override { return {"RX1", "RX2"}; }
    void setAntenna(int, size_t, const std::string &name) override { antenna = name; }
    std::string getAntenna(int, size_t) const override { return antenna; }
    bool hasGainMode(int, size_t) const override { return true; }
    void setGainMode(int, size_t, bool on) override { agc = on || fault == "agc"; }
    bool getGainMode(int, size_t) const override { return agc; }
    void setGain(int, size_t, double db) override { gain = fault == "gain" ? 0 : db; }
    double getGain(int, size_t) const override { return gain; }
    SoapySDR::Range getGainRange(int, size_t) const override { return {0, 60}; }
    void setSampleRate(int, size_t, double hz) override { rate = fault == "rate" ? 2048000 : hz; }
    double getSampleRate(int, size_t) const override { return rate; }
    SoapySDR::RangeList getSampleRateRange(int, size_t) const override { return {{1e3, 1e7}}; }
    void setFrequency(int, size_t, double hz, const SoapySDR::Kwargs &) override { carrier = hz; }
    double getFrequency(int, size_t) const override { return carrier; }

    SoapySDR::Stream *setupStream(int, const std::string &, const std::vector<size_t> &,
                                  const SoapySDR::Kwargs &) override {
        return reinterpret_cast<SoapySDR::Stream *>(this);
    }
    int activateStream(SoapySDR::Stream *, int, long long, size_t) override {
        if (active) return SOAPY_SDR_STREAM_ERROR;  // Left running, a real queue would go stale.
        active = true;
        reads = 0;
        return 0;
    }
    int deactivateStream(SoapySDR::Stream *, int, long long) override { return active = false; }

    int readStream(SoapySDR::Stream *, void *const *buffers, size_t wanted, int &flags,
                   long long &, long timeoutUs) override {
        flags = 0;
        if (!active || fault == "broken") return SOAPY_SDR_STREAM_ERROR;
        if (fault == "silent") std::this_thread::sleep_for(std::chrono::microseconds(timeoutUs));
        if (fault == "silent" || ++reads % 5 == 0) return SOAPY_SDR_TIMEOUT;
        bool lossy = fault == "lossy";
        if (fault == "overflows" && reads % 3 == 0) return SOAPY_SDR_OVERFLOW;
        if (lossy && reads == 4) return SOAPY_SDR_CORRUPTION;
        if (lossy && reads == 9) return SOAPY_SDR_OVERFLOW;
        // What came before a loss is clipped, so that a reading which keeps it shows.
        float amplitude = lossy && reads < 9 ? 2.0f : 0.1f;
        size_t count = std::min<size_t>(wanted, 1 + random() % 2000);
        for (size_t i = 0; i < count; i++)
            static_cast<Sample *>(buffers[0])[i] =
                std::polar(amplitude, float(index++ % 8 * M_PI / 4)) +
                Sample(noise(random), noise(random));
        std::this_thread::sleep_for(std::chrono::duration<double>(count / rate));
        return count;
    }

    int writeStream(SoapySDR::Stream *, const void *const *buffers, size_t count, int &, long long,
                    long) override {
        if (index < 65536) {
            FILE *file = std::fopen(sentPath.c_str(), "ab");
            index += std::fwrite(buffers[0], sizeof(Sample), count, file);
            std::fclose(file);
        }
        std::this_thread::sleep_for(std::chrono::duration<double>(count / rate));
        return count;
    }
};

static SoapySDR::Registry registry(
    "mock", [](const SoapySDR::Kwargs &args) { return SoapySDR::KwargsList{args}; },
    [](const SoapySDR::Kwargs &args) -> SoapySDR::Device * { return new Mock(args); },
    SOAPY_SDR_ABI_VERSION);
