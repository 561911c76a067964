export * from './formats/png.js';
