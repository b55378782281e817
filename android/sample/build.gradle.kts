plugins {
    id("com.android.application")
    id("org.jetbrains.kotlin.android")
}

android {
    namespace = "org.lcttf.sample"
    compileSdk = 36
    defaultConfig {
        applicationId = "org.lcttf.sample"
        minSdk = 24
        targetSdk = 36
    }
}

kotlin { jvmToolchain(17) }

dependencies {
    implementation(project(":lct"))
}
